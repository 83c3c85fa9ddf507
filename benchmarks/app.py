"""How soon `fivefold app` shows its first page, and a 50 MB file, beside pandas reading that.

python benchmarks/app.py DATA
"""

import subprocess
import sys
import time
from io import BytesIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import pandas as pd
from timing import best_of, record

FILES = "tables/adult.csv.gz", "tables/ames.csv.gz", "large/flights.csv.gz"


def once(body):
    """The file is sent as soon as the first page has come, while libraries are still loading."""
    with TemporaryDirectory() as folder:
        command, start = [sys.executable, "-m", "fivefold", "app", folder], time.perf_counter()
        with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True) as app:
            urlopen(home := app.stdout.readline().split()[-1]).read()
            up = time.perf_counter()
            urlopen(Request(f"{home}/uploads", method="POST"))
            urlopen(Request(f"{home}/uploads/1?name=table.csv", body, method="PUT"))
            assert b"What each column was taken for" in urlopen(f"{home}/tables/1").read()
            shown = time.perf_counter()
            app.terminate()
    return up - start, shown - up


if __name__ == "__main__":
    for name in FILES:
        header, _, rows = pd.read_csv(Path(sys.argv[1], name)).to_csv(index=False).partition("\n")
        body = f"{header}\n{rows * (50_000_000 // len(rows) + 1)}".encode()
        body = body[: body.index(b"\n", 50_000_000) + 1]
        up, shown = map(median, zip(*(once(body) for _ in range(3)), strict=True))
        pandas = best_of(lambda body=body: pd.read_csv(BytesIO(body)))[0]
        record("app", Path(name).name.split(".")[0], {"up": up, "shown": shown, "pandas": pandas})
