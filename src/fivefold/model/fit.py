"""`fit`. Its steps are in `fitting.steps`."""

from fivefold.fitting.steps import fit_table
from fivefold.model.model import Model
from fivefold.options import Options, takes


@takes(Options)
def fit(options: Options) -> Model:
    """Find a model that predicts one column of a table, and test it on rows that it never saw.

    Progress shows on a terminal. Warnings about the data are in the model's `summary`. Input that
    cannot be used raises `InputError`.

    Args:
        table: A file, a folder of Parquet files, a pandas or Polars frame, or a database's URL.
        target: The name of the column to predict; or a list of names, of numbers or of binary
            columns, to predict them all.
    """
    return Model(*fit_table(options))
