"""The trials that a search begins with, each as a family's name and an index into its portfolio.

`benchmarks/first_trials.py` learns this list from public tables, and writes it here. Run that
script again after changing a portfolio.
"""

OPENING_FAMILY_AND_INDEX_PAIRS = [
    ("trees", 0),
    ("trees", 1),
    ("mlp", 0),
    ("trees", 2),
    ("kernel", 0),
    ("trees", 3),
]
