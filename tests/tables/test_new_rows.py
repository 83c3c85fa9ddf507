"""New rows that say what the fitted ones did in another way, or that have lost a column."""

import numpy as np
import pandas as pd
import pytest

from fivefold.tables import ReadSettings, Schema, parse_table


def encoder(source):
    table = parse_table(source, ReadSettings())
    schema, _ = Schema.learn(table, [])

    def encode(rows):
        new = table.layout.read(rows, schema.source_columns)
        encoded, notices = schema.to_rows(new)
        return encoded.values.tolist(), [(n.code, *n.columns) for n in new.notices + notices]

    return encode


TRUTHS = [["yes", "no"], ["Y", "N"], [True, False], ["TRUE", "FALSE"], [1, 0], ["t", "f"]]


@pytest.mark.parametrize("fitted", TRUTHS, ids=str)
def test_yes_is_true(fitted):
    encode = encoder(pd.DataFrame({"x": fitted}))
    assert sorted(encode(pd.DataFrame({"x": fitted}))[0]) == [[0], [1]]
    for new in TRUTHS:
        assert encode(pd.DataFrame({"x": new})) == (encode(pd.DataFrame({"x": fitted}))[0], [])


def test_north_is_not_false():
    new, unseen = pd.DataFrame({"x": [False]}), ([[-1]], [("unseen", "x")])
    assert encoder(pd.DataFrame({"x": list("NESW")}))(new) == unseen


@pytest.mark.parametrize("word", ["None", "NA", "N/A", "null"])
def test_a_level_that_pandas_reads_as_missing(write, word):
    path = write(f"x,n\n{word},1\nBrick,2\nStone,3\n{word},4\n")
    encode = encoder(path)
    assert encode(pd.read_csv(path)) == encode(path)
    assert encode(pd.read_csv(path)[::3]) == (encode(path)[0][::3], [])
    with_empty_cells = write(f"x,n\n{word},1\nBrick,2\n,3\n")
    assert encoder(with_empty_cells)(pd.read_csv(with_empty_cells))[1] == [("lost_level", "x")]


@pytest.mark.parametrize("empty", [None, np.nan, ""])
@pytest.mark.parametrize("cells", [[1.5, 2.5], ["a", "b"], ["2024-01-01", "2024-02-01"]], ids=str)
def test_a_column_that_is_wholly_empty(cells, empty):
    fitted = pd.DataFrame({"x": cells * 50, "sparse": [1.0] + [None] * 99})
    encode = encoder(fitted)
    assert encode(fitted[1:9].assign(x=empty))[1] == [("empty_column", "x")]
    assert encode(fitted[1:2].assign(x=empty))[1] == []
