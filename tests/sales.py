"""Sales whose sellers each have their own rate, which a small sample cannot show."""

import numpy as np
import polars as pl

SELLERS = 1500


def sales(rows, seed=0):
    rates, rng = np.random.default_rng(9).normal(size=SELLERS), np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    seller = rng.integers(SELLERS, size=rows)
    amount = x + rates[seller] + rng.normal(size=rows) / 2
    return pl.DataFrame({"x": x, "z": z, "kind": [f"k{n}" for n in seller], "y": amount})


def in_folder(table, folder, files=4):
    folder.mkdir()
    for number, part in enumerate(table.iter_slices(-(-len(table) // files))):
        part.write_parquet(folder / f"{number}.parquet")
    return folder
