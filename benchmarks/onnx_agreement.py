"""How closely ONNX Runtime agrees with fivefold on the held-out rows of each benchmark table."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from shared_tables import tables

import fivefold as ff


def inputs(session, rows):
    """Each column that the graph takes, as strings or doubles of shape [n, 1]."""
    columns = {}
    for column in session.get_inputs():
        cells = rows[column.name]
        if column.type == "tensor(string)":
            columns[column.name] = cells.astype("string").fillna("").to_numpy(object)[:, None]
        else:
            columns[column.name] = cells.to_numpy(float)[:, None]
    return columns


def agreement(model, rows, path):
    model.export(path)
    session = onnxruntime.InferenceSession(path)
    served = session.run(None, inputs(session, rows))
    ours = model.predict(rows) if model.classes is None else model.predict_proba(rows)
    difference = np.abs(served[-1] - ours)
    relative = difference / np.maximum(np.abs(ours), np.finfo(float).tiny)
    line = f"relative {relative.max():.1e}  absolute {difference.max():.1e}"
    if model.classes is not None:
        line += f"  other labels {(served[0] != model.predict(rows)).sum()}"
    learners = sorted({row["family"] for row in model.summary["leaderboard"] if row["weight"]})
    return f"{line}  {path.stat().st_size / 1e6:.1f} MB  {'+'.join(learners)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--budget", type=float, default=10)
    parser.add_argument("--tables", nargs="*")
    parser.add_argument("--families", nargs="*")
    options = parser.parse_args()
    search = {"budget": options.budget, "families": options.families, "test_size": 0}
    with tempfile.TemporaryDirectory() as folder:
        for table in tables(options.data, options.tables):
            model = ff.fit(table.train, target=table.target, task=table.task, **search)
            try:
                line = agreement(model, table.questions, Path(folder) / "model.onnx")
            except ff.InputError as refusal:
                line = f"refused: {refusal}"
            print(f"{table.name:20} {line}", flush=True)


if __name__ == "__main__":
    main()
