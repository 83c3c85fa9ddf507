"""How every benchmark measures: warm, best of a few, both sides in one run."""

import json
import time
import tracemalloc
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def best_of(run, repeats=5, patience=6.0):
    """The least seconds that `run` takes, and its result. Repeats stop after `patience` seconds."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def with_peak(run):
    """The most megabytes that `run` holds at once, through Python and NumPy, and its result."""
    tracemalloc.start()
    try:
        result = run()
        return tracemalloc.get_traced_memory()[1] / 1e6, result
    finally:
        tracemalloc.stop()


def record(file, name, figures):
    """Print one workload's figures, and replace its entry in results/`file`.json."""
    shown = (f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in figures.items())
    print(f"{name}: {', '.join(shown)}", flush=True)
    path = RESULTS / f"{file}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(results | {name: figures}, indent=1) + "\n")


def resident():
    """Megabytes: now, and at most since the last call."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    Path("/proc/self/clear_refs").write_text("5")
    return (int(status[name].split()[0]) / 1e3 for name in ("VmRSS", "VmHWM"))
