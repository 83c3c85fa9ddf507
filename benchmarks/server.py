"""`fivefold serve` under load on loopback: 16 clients, one row a request, a tenth of them bad.

The clients are threads of this process, so they share the machine's cores with the server.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
from shared_tables import tables
from timing import record

import fivefold as ff

CLIENTS, BAD_SHARE, ROWS = 16, 0.1, 1000
SETTLED = 1 / 6  # of the run, after which memory should no longer grow
BAD = [
    (b'{"rows": [', 400),
    (b"[" * 10_000, 400),
    (b'{"rows": "adult.csv"}', 422),
    (b'{"rows": [{"age": 40}]}', 422),
    (b'{"rows": [{"age": {}}]}', 422),
]


@contextmanager
def serving(model):
    """The server's process id and port."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.ff"))
        command = [sys.executable, "-m", "fivefold", "serve", path, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.pid, int(process.stdout.readline().rpartition(":")[2])
            finally:
                process.terminate()


def megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def ask(connection, body):
    try:
        connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.load(response)
    except (OSError, HTTPException, ValueError):
        connection.close()
        return None, None


def client(port, good, end, seed):
    """The seconds that each good request took, and counts of what came of all of them."""
    rng, waits, counts = np.random.default_rng(seed), [], Counter()
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        while (start := time.perf_counter()) < end:
            if rng.random() < BAD_SHARE:
                body, status = BAD[rng.integers(len(BAD))]
                counts.update(bad=1, bad_not_refused=int(ask(connection, body)[0] != status))
                continue
            body, column, share = good[rng.integers(len(good))]
            status, reply = ask(connection, body)
            waits.append(time.perf_counter() - start)
            right = status == 200 and abs(reply["rows"][0][column] - share) < 1e-5
            counts.update(good=1, good_failed=int(not right))
    return waits, counts


def under_load(model, questions, seconds):
    rows = json.loads(questions.head(ROWS).to_json(orient="records"))
    good = [
        (json.dumps({"rows": [row]}).encode(), f"p_{model.classes[0]}", share)
        for row, share in zip(rows, model.predict_proba(questions.head(ROWS))[:, 0], strict=True)
    ]
    with serving(model) as (pid, port), ThreadPoolExecutor(CLIENTS) as pool:
        end = time.perf_counter() + seconds
        running = [pool.submit(client, port, good, end, seed) for seed in range(CLIENTS)]
        time.sleep(SETTLED * seconds)
        settled = megabytes(pid)
        waits, each = zip(*(one.result() for one in running), strict=True)
        last = megabytes(pid)
    counts = {name: sum(one[name] for one in each) for name in sorted(set().union(*each))}
    median, p99 = np.percentile(np.concatenate(waits), [50, 99])
    return counts | {
        "per_second": (counts["good"] + counts["bad"]) / seconds,
        "median": median,
        "p99": p99,
        "settled_mb": settled,
        "last_mb": last,
    }


def main(data):
    (adult,) = tables(data, ["adult"])
    model = ff.fit(adult.train, adult.target, budget=10)
    record("server", "adult", under_load(model, adult.questions, seconds=60))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    main(parser.parse_args().data)
