"""What a frame's own types say about a cell reaches the readers."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from fivefold import read_table
from fivefold.tables import as_polars


@pytest.mark.parametrize("dtype", [float, int, bool, object, str])
def test_masked_cells_are_missing(dtype):
    cells = np.ma.array(np.ones((2, 2)).astype(dtype), mask=[[True, False], [False, False]])
    assert read_table(cells).null_count().row(0) == (1, 0)
    assert cells.data[0, 0] == cells.data[1, 1]


@pytest.mark.parametrize(("zone", "hour"), [("Asia/Kolkata", 17), ("-04:00", 8), ("UTC", 12)])
def test_a_pandas_column_keeps_its_zone(zone, hour):
    frame = pd.DataFrame({"at": pd.to_datetime(["2024-03-25 12:00Z"]).tz_convert(zone)})
    assert as_polars(frame)["at"].dt.hour().to_list() == [hour]
    assert read_table(frame)["at"].to_list() == [datetime(2024, 3, 25, 12)]


def test_a_long_array_in_a_cell_is_whole():
    assert read_table(pd.DataFrame({"x": [np.arange(1500)]}))["x"][0] == str(list(range(1500)))
