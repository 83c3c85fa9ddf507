"""Correct digits of `Analytic` on NIST's linear least-squares reference problems.

python benchmarks/nist.py DATA    (DATA/nist holds the .dat files)
"""

import argparse
import re
from pathlib import Path

import numpy as np
from timing import record

import fivefold as ff


def problem(path):
    """X, y, whether there is an intercept, and the certified coefficients, intercept first."""
    text = path.read_text()
    certified = dict(re.findall(r"^\s*B(\d+)\s+(\S+)", text, re.MULTILINE))
    data = np.loadtxt(text.splitlines()[60:])
    y, X, bias = data[:, 0], data[:, 1:], "0" in certified
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(certified) - bias + 1)
    return X, y, bias, np.array(list(certified.values()), float)


def digits(path):
    """The fewest correct digits in any coefficient."""
    X, y, bias, certified = problem(path)
    model = ff.Learner(hypothesis=ff.hypotheses.Linear(bias), optimizer=ff.optimizers.Analytic())
    model.fit(X, y)
    found = np.append(model.intercept_, model.coef_) if bias else model.coef_
    return float(-np.log10(max(np.abs(found / certified - 1).max(), 1e-15)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    for path in sorted((parser.parse_args().data / "nist").glob("*.dat")):
        record("nist", path.stem, {"digits": digits(path)})
