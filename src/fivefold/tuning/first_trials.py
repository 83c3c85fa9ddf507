"""The trials that a search begins with: each is a family, and a place in its portfolio.

`benchmarks/first_trials.py` learns them from public tables, and writes them here. Run it again
after changing a portfolio.
"""

FIRST_TRIALS = [
    ("trees", 0),
    ("trees", 1),
    ("mlp", 0),
    ("trees", 2),
    ("kernel", 0),
    ("trees", 3),
]
