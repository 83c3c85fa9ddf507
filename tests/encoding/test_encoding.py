from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fivefold.encoding import (
    Codes,
    DenseText,
    Encoder,
    LinearSpline,
    Ngrams,
    OneHot,
    Scaled,
    TargetEncoder,
    Unscaled,
)
from fivefold.encoding.numbers import choose_numeric_features
from fivefold.folds import SplitDesign, cross_validation_folds
from fivefold.runtime.categories import MISSING_AND_UNSEEN_SLOT_COUNT
from fivefold.runtime.merged_encodings import MergedEncodings
from fivefold.runtime.numbers import calendar_parts
from fivefold.tables.rows import UNSEEN_LEVEL, Column, Rows

BLOCKS = [
    Unscaled(3),
    LinearSpline(4),
    OneHot(),
    Codes(),
    TargetEncoder(),
    Ngrams(),
    DenseText(),
]
BLOCKS += [Scaled(scaling) for scaling in ("standard", "robust", "log", "range")]


def table(rows=200):
    rng = np.random.default_rng(0)
    columns = (
        *(Column(name, "number") for name in "abc"),
        Column("day", "date"),
        Column("few", "category", tuple("xyz")),
        Column("many", "category", tuple(map(str, range(40)))),
        Column("note", "text"),
    )
    values = np.column_stack(
        [
            rng.uniform(1, 9, (rows, 3)),
            rng.uniform(-1e9, 2e9, rows),
            rng.integers([3, 40, 3], size=(rows, 3)),
        ]
    )
    y = values[:, 0] / values[:, 2]
    values[rng.random(values.shape) < 0.03] = np.nan
    inner = cross_validation_folds(SplitDesign(np.zeros(rows, int), np.arange(rows)), 5, rng)
    return Rows(columns, values, np.array(["good food", "bad food", "so so"], object)), y, inner


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("block", BLOCKS, ids=repr)
def test_a_row_is_encoded_alone_as_in_a_batch_and_extremes_stay_finite(block):
    rows, y, inner = table()
    encoder = Encoder([block]).fit(rows, y, inner=inner)
    rows.values[0, :6] = [3e38, -3e38, 1e-300, 2e11, UNSEEN_LEVEL, np.nan]
    together = dense(encoder.transform(rows))
    assert together.dtype == np.float32
    assert np.ptp(np.nan_to_num(together[1:]), axis=0).any()
    assert not np.isinf(together).any()
    assert isinstance(block, Unscaled) or not np.isnan(together).any()
    for row in range(3):
        assert_array_equal(dense(encoder.transform(rows[[row]]))[0], together[row])


@given(st.integers(-(10**10), 10**10))
def test_calendar_parts_match_the_standard_library(seconds):
    moment = datetime.fromtimestamp(seconds, UTC)
    hour = moment.hour + moment.minute / 60 + moment.second / 3600
    assert_allclose(
        calendar_parts(np.array([[seconds * 1.0]]))[0],
        [moment.month - 1, moment.day - 1, moment.weekday(), hour],
    )


def test_the_pair_that_makes_the_target_is_found():
    rows, y, _ = table(2000)
    [(_, *columns)] = choose_numeric_features(rows, y, cyclic=False, pairs=1).pairs
    assert sorted(columns) == [0, 2]


@pytest.mark.parametrize("block", [TargetEncoder(), DenseText()], ids=repr)
def test_no_row_s_target_reaches_its_own_encoding(block):
    rows, y, inner = table()
    held = inner[0].held
    swapped = y.copy()
    swapped[held] = y[held[::-1]]
    before, after = (Encoder([block]).fit_transform(rows, v, inner=inner) for v in (y, swapped))
    assert_allclose(after[held], before[held], atol=1e-6)
    assert np.abs(after - before).max() > 1e-3


def test_rates_are_shrunk_means():
    rows, y, inner = table()
    rates = Encoder([TargetEncoder(smoothing=10)]).fit(rows, y, inner=inner).transform(rows)[:, 0]
    level, z = rows.values[:, 4] == 1, (y - y.mean()) / y.std()
    assert_allclose(rates[level], 2 * z[level].sum() / (level.sum() + 10), rtol=1e-5)


@pytest.mark.parametrize("block", [Unscaled(), Scaled()], ids=repr)
def test_float32_keeps_small_differences_between_large_numbers(block):
    rows = Rows((Column("x", "number"),), 1e12 + np.arange(50.0)[:, None])
    assert len(np.unique(Encoder([block]).fit_transform(rows, np.arange(50.0)))) == 50


@pytest.mark.parametrize("block", BLOCKS, ids=repr)
def test_an_encoded_column_moves_only_with_its_origin_and_rises_if_it_says_so(block):
    rows, y, inner = table()
    encoding = Encoder([block]).fit(rows, y, inner=inner).encoding_
    before, origins = dense(encoding(rows)), encoding.feature_origins()
    assert len(origins) == before.shape[1]
    moves = False
    for j, column in enumerate(rows.columns):
        moved = rows[np.arange(len(rows))]
        grown = column.kind in ("number", "date")
        moved.values[:, j] = moved.values[:, j] + 1e5 if grown else np.roll(moved.values[:, j], 1)
        change = np.nan_to_num(dense(encoding(moved)) - before)
        moves |= change.any()
        for origin, own in zip(origins, change.T, strict=True):
            assert j in origin.input_positions or not own.any()
            assert not origin.is_increasing or own.min() >= 0
    assert moves


def test_merged_blocks_give_each_encoding_s_own_columns():
    rows, y, _ = table()
    encodings = []
    for fold in (slice(0, 120), slice(120, 200)):
        count = len(y[fold])
        inner = cross_validation_folds(
            SplitDesign(np.zeros(count, int), np.arange(count)), 3, np.random.default_rng(0)
        )
        for blocks in [
            *([block] for block in BLOCKS),
            [Unscaled(), TargetEncoder(), OneHot(below=5)],
        ]:
            encodings.append(Encoder(blocks).fit(rows[fold], y[fold], inner=inner).encoding_)
    rows.values[0, :6] = [3e38, -3e38, 1e-300, 2e11, UNSEEN_LEVEL, np.nan]
    wide = MergedEncodings(encodings, rows[:1])
    assert len(wide.encoders_with_output_slices) < len(encodings) / 2 + 1
    together = wide(rows)
    for encoding in encodings:
        if sparse.issparse(own := encoding(rows)):
            assert encoding not in wide.positions_by_encoding
        else:
            assert_array_equal(together[:, wide.positions_by_encoding[encoding]], own)


def test_codes_stay_within_an_embedding_where_blanks_and_unseen_levels_are_common():
    """As they are once the test rows are trained on too."""
    values = np.repeat([np.nan, UNSEEN_LEVEL, 0, 1], 5)[:, None]
    rows = Rows((Column("c", "category", ("a", "b")),), values)
    assert (
        Encoder([Codes()]).fit_transform(rows, np.zeros(20)).max()
        < 2 + MISSING_AND_UNSEEN_SLOT_COUNT
    )
