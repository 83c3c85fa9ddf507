"""The public function `fit`, whose steps are in `fitting.steps`."""

from fivefold.fitting.steps import fit_table
from fivefold.model.model import Model
from fivefold.options import Options, takes_options


@takes_options(Options)
def fit(options: Options) -> Model:
    """Find a model that predicts a column of a table, and test it on rows that it never saw.

    `fit` sets aside a sealed test, searches for the best models by cross-validation on the other
    rows, blends them, and scores the blend once on the test. Progress is shown if the program runs
    in a terminal.

    The result is a `Model`. Its `summary` holds the scores, and any warnings about the data. Input
    that cannot be used raises `InputError`.

    Args:
        table: The data: a file, a folder of Parquet files, a pandas or Polars data frame, or a
            database URL.
        target: The name of the column to predict. To predict several columns at once, give a list
            of names: either all of numeric columns, or all of columns with two classes.
    """
    return Model(*fit_table(options))
