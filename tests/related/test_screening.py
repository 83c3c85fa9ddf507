"""Derived features are screened by each fold's own rows, and the user's own columns never are."""

import numpy as np

from fivefold.encoding import Encoder, Unscaled
from fivefold.encoding.screening import ColumnScreen
from fivefold.tables.rows import Column, Rows


def test_a_screen_keeps_the_most_telling_of_the_derived_and_all_the_others():
    values = np.random.default_rng(0).standard_normal((200, 6))
    rows = Rows(tuple(Column(name, "number") for name in "abcdef"), values)
    for telling in (2, 5):
        encoder = Encoder([ColumnScreen(1, 1, (Unscaled(0),), among=(2, 3, 4, 5))])
        kept = encoder.fit_transform(rows, values[:, telling] + values[:, 0])
        assert np.allclose(np.diag(np.corrcoef(kept.T, values[:, [0, 1, telling]].T), 3), 1)
