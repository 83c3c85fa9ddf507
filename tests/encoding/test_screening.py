import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff
from fivefold.encoding.screening import squared_correlation_z_scores
from fivefold.targets import Targets


def test_a_score_is_the_rows_times_the_squared_correlation():
    rng = np.random.default_rng(0)
    values = rng.uniform(size=(80, 6))
    y = values[:, 0] + rng.normal(size=80)
    values[:, 4], values[::3, 5] = 0.1, np.nan
    filled = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    expected = [0 if j == 4 else 80 * np.corrcoef(filled[:, j], y)[0, 1] ** 2 for j in range(6)]
    assert_allclose(squared_correlation_z_scores(values, Targets(y)), expected)


def test_a_few_telling_columns_are_found_and_noise_stays_noise(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 500))
    table = pd.DataFrame(values).assign(y=values[:, 7] - values[:, 300] > 0)
    table.iloc[::9, 8] = np.nan
    model = ff.fit(table, "y", trials=2, families="linear,trees", folds=2)
    assert model.summary["test"]["scores"]["accuracy"]["value"] > 0.9
    model.save(tmp_path / "wide.ff")
    assert_array_equal(ff.load(tmp_path / "wide.ff").predict(table), model.predict(table))

    # Columns that were chosen before the folds were cut would score far above chance.
    noise = table.assign(y=rng.random(200) > 0.5)
    board = ff.fit(noise, "y", trials=3, families="linear", folds=2).summary["leaderboard"]
    assert board[0]["score"] < 0.65
