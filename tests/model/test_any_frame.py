"""Whatever the cells hold, a frame that can be learned from is, and any other is refused."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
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
TARGETS = [[False, True], ["a", "b", "c"], [0.5, -2.25, 1e6, 3.0, 7.5]]
NAMES = st.text(max_size=4).filter(lambda name: name.strip() not in ("x", "y"))


@st.composite
def columns(draw, names, rows):
    found = {}
    for name in names:
        cells = draw(st.sampled_from(CELLS))
        cells = st.none() | cells if draw(st.booleans()) else cells
        found[name] = draw(st.lists(cells, min_size=rows, max_size=rows))
    return found


@st.composite
def learnable_frames(draw):
    """A sound target and one sound column, beside columns of anything."""
    rows, labels = draw(st.sampled_from([12, 30])), draw(st.sampled_from(TARGETS))
    odd = draw(columns(draw(st.lists(NAMES, min_size=1, max_size=3, unique=True)), rows))
    sound = {"x": np.sin(np.arange(rows)), "y": [labels[i % len(labels)] for i in range(rows)]}
    return pd.DataFrame(odd | sound)


def check_answers(model, frame):
    answers = model.predict(frame) if model.classes is None else model.predict_proba(frame)
    assert len(answers) == len(frame)
    assert np.isfinite(answers).all()
    if model.classes is not None:
        assert answers.min() >= 0 and answers.sum(axis=1) == pytest.approx(1)


def is_plain(cells):
    """Whole numbers or truths with no gaps, which vary and repeat."""
    return all(isinstance(cell, int) for cell in cells) and 1 < len(set(cells)) < len(cells)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=18)
@given(learnable_frames())
def test_any_columns_beside_a_sound_target_fit_and_predict(frame):
    model = ff.fit(frame, "y", trials=5, folds=2)
    assert "trial_failed" not in {warning["code"] for warning in model.summary["warnings"]}
    check_answers(model, frame)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=40)
@given(st.sampled_from([0, 1, 2, 3, 6]).flatmap(lambda rows: columns("xy", rows)))
@example({"x": [3, 1, 3, 1, 2, 2], "y": [True, False] * 3})
def test_a_tiny_frame_of_anything_raises_no_error_but_ours(cells):
    frame = pd.DataFrame(cells)
    try:
        model = ff.fit(frame, "y", trials=2, folds=2)
    except ff.InputError as error:
        assert not all(map(is_plain, cells.values()))
        assert len(frame) < 2 or re.search(r"\b[xy]\b", str(error))
    else:
        check_answers(model, frame)
