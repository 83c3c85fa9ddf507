"""The peak memory of `fivefold predict` on 300,000 rows of `adult`, and on ten times as many.

python benchmarks/batches.py DATA [MODEL]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from shared_tables import tables
from timing import record

import fivefold as ff

FORMATS = {"CSV": "csv", "Parquet": "parquet"}
SIZES = {"small": 300_000, "large": 3_000_000}
# The kernel's own figure for a child counts the parent that it was forked from, so the child tells.
COMMAND = """
import atexit
from fivefold.cli import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
main()
"""


def peak(model, rows, out):
    """In megabytes."""
    command = [sys.executable, "-c", COMMAND, "predict", model, rows, "--out", out]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return int(done.stdout) * 1024 / 1e6


def main(data, model=None):
    [table] = tables(data, ["adult"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if model is None:
            ff.fit(table.train, table.target, budget=10).save(model := folder / "model.ff")
        for title, suffix in FORMATS.items():
            figures, rows, out = {}, folder / f"rows.{suffix}", folder / f"out.{suffix}"
            for size, count in SIZES.items():
                frame = pl.from_pandas(table.questions).sample(count, with_replacement=True, seed=0)
                getattr(frame, f"write_{suffix}")(rows)
                figures[f"{size}_mb"] = peak(model, rows, out)
                assert getattr(pl, f"scan_{suffix}")(out).select(pl.len()).collect().item() == count
            record("batches", title, figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
