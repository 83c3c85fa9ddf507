"""`fit` on Parquet tables of 28 float32 columns, labelled with no noise by x0 × x1 + x2 > x3 / 2.

    python benchmarks/large.py [millions] [capped]

`millions` has five million rows. `capped` is four times as large as the memory that the system
lets the process have (Linux), and needs that much room in the temporary folder.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from timing import record

COLUMNS, PART, CAP, BUDGET = 28, 250_000, 2 * 10**9, 60
CASES = {"millions": (5_000_000, None), "capped": (4 * CAP // (4 * COLUMNS), CAP)}


def table_of(x):
    columns = {f"x{j}": column for j, column in enumerate(x)}
    return pa.table(columns | {"y": x[0] * x[1] + x[2] > x[3] / 2})


def write(path, rows):
    """Each part is cut from one long draw at its own random places, which is quicker."""
    rng = np.random.default_rng(0)
    draw = rng.standard_normal(40 * PART, np.float32)
    plain = {"use_dictionary": False, "compression": None, "write_statistics": False}
    with parquet.ParquetWriter(path, table_of(draw[:COLUMNS, None]).schema, **plain) as file:
        for starts in rng.integers(len(draw) - PART, size=(-(-rows // PART), COLUMNS)):
            file.write_table(table_of([draw[start : start + PART] for start in starts]))


def measure(path, cap):
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    import fivefold as ff

    ff.fit(
        next(parquet.ParquetFile(path).iter_batches(200)).to_pandas(), "y", trials=1
    )  # load the kernels
    start = time.perf_counter()
    summary = ff.fit(path, "y", budget=BUDGET).summary
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak too
    return {
        "rows": summary["rows"],
        "table_gb": summary["rows"] * 4 * COLUMNS / 1e9,
        "cap_gb": cap and cap / 1e9,
        "peak_gb": int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9,
        "training_rows": summary["training_rows"],
        "test_rows": summary["test"]["rows"],
        "auc": summary["test"]["scores"]["auc"]["value"],
        "seconds": summary["seconds"],
        "with_reading": time.perf_counter() - start,
    }


def main(*names):
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # its own reserves 1 GB of a cap, unused
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        for name in names or CASES:
            rows, cap = CASES[name]
            write(path := Path(folder, "table.parquet"), rows)
            record("large", name, fresh.apply(measure, (path, cap)))


if __name__ == "__main__":
    main(*sys.argv[1:])
