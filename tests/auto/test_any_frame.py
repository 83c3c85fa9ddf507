import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fivefold as ff

CELLS = [
    st.floats(),
    st.integers(-3, 3),
    st.integers(),
    st.booleans(),
    st.sampled_from(["a", "b", "B ", "", "NA", "1,5", "=1"]),
    st.text(max_size=30),
    st.dates(),
    st.one_of(st.integers(0, 2), st.sampled_from(["x", "y"])),
]


@st.composite
def frames(draw):
    rows = draw(st.sampled_from([0, 1, 2, 3, 6, 12, 30]))
    columns = {}
    for name in ["y", *draw(st.lists(st.text(max_size=4), min_size=1, max_size=3, unique=True))]:
        cells = draw(st.sampled_from(CELLS))
        cells = st.none() | cells if draw(st.booleans()) else cells
        columns[name] = draw(st.lists(cells, min_size=rows, max_size=rows))
    return pd.DataFrame(columns)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=50)
@given(frames())
def test_any_small_frame_fits_and_predicts_or_is_refused(frame):
    try:
        model = ff.fit(frame, "y", trials=5, folds=2)
    except ff.InputError:
        return
    answers = model.predict(frame) if model.classes is None else model.predict_proba(frame)
    assert len(answers) == len(frame)
    assert np.isfinite(answers).all()
