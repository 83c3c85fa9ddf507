"""Makes a model and a journal of a table that the release on the path misreads in one column.

    PYTHONPATH=RELEASE/src python tests/formats/misread.py tests/formats/version_N/misread

It was run with 6547622 for format 1, and with 18b78c0 for format 2.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

import fivefold as ff

OPTIONS = {"target": "y", "families": "linear", "folds": 2}


def main():
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    rng = np.random.default_rng(0)
    amounts, x = rng.normal(400, 250, 60).round(2), rng.normal(size=60).round(2)
    lines = [
        f"${abs(a):.2f}{' CR' * bool(a < 0)},{b},{a / 100 + b:.2f}\n"
        for a, b in zip(amounts, x, strict=True)
    ]
    Path("table.csv").write_text("amount,x,y\n" + "".join(lines))
    model = ff.fit("table.csv", trials=2, journal="search.journal", **OPTIONS)
    model.save("model.ff")
    Path("search.journal.lock").unlink(missing_ok=True)
    was = {
        "options": OPTIONS,
        "amounts": amounts.tolist(),
        "predictions": model.predict("table.csv").tolist(),
        "test_rows": model.test_rows.tolist(),
        "settings": [row["settings"] for row in model.summary["leaderboard"]],
    }
    Path("expected.json").write_text(json.dumps(was) + "\n")


if __name__ == "__main__":
    main()
