"""Requests and their answers, with no network. The server as a process is in tests/integration."""

import json
import sys
import warnings
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import polars as pl
import pytest
from frames import PENGUINS
from hypothesis import given, settings
from hypothesis import strategies as st

import fivefold as ff
from fivefold import serving
from fivefold.model.signature import call_on_all_missing_row, input_columns
from fivefold.serving.answers import ModelAnswerer
from fivefold.serving.limits import REQUEST_SIZE_LIMITS

ROW = {"n": 1.5, "level": "a", "day": "2024-02-01", "mass": "5 kg", "tags": "x;y", "years": 2}


@pytest.fixture(scope="module")
def model():
    rng, count = np.random.default_rng(0), 200
    table = {
        "n": rng.normal(size=count),
        "level": rng.choice(list("abc"), count),
        "day": [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(90, size=count)],
        "mass": [f"{mass:.1f} kg" for mass in rng.uniform(1, 9, count)],
        "tags": [";".join(rng.choice(list("uvwxyz"), 1 + j % 3, False)) for j in range(count)],
        "years": rng.uniform(1, 3, count),
    }
    claims = rng.poisson(table["years"] * np.exp(table["n"]))
    frame = pl.DataFrame(table | {"claims": claims})
    return ff.fit(frame, "claims", exposure="years", families="linear", trials=1, threads=1)


def ask(model, *rows):
    return json.loads(ModelAnswerer(model)(json.dumps({"rows": rows}).encode()))


def test_the_answers_are_the_models(model):
    rows = [ROW, ROW | {"n": None, "id": [7]}, ROW | {"n": float("nan"), "tags": ["x", "y"]}]
    expected = model.predict(pl.DataFrame([ROW, ROW | {"n": None}, ROW | {"n": None}]))
    reply = ask(model, *rows)
    assert [row["prediction"] for row in reply["rows"]] == pytest.approx(expected)
    assert reply["warnings"] == []
    assert ask(model) == {"rows": [], "warnings": []}


def test_a_warning_comes_each_time_it_is_earned_and_only_then(model):
    odd = ROW | {"level": "new"}
    counts = [len(ask(model, row)["warnings"]) for row in (odd, odd, ROW, odd)]
    assert counts == [1, 1, 0, 1]


def test_a_number_in_other_units_earns_a_warning(model):
    [said] = ask(model, ROW | {"mass": "500 kg"})["warnings"]
    assert "'mass' lie far outside" in said


@pytest.mark.parametrize(("host", "count"), [("127.0.0.1", 0), ("::1", 0), ("192.0.2.7", 1)])
def test_an_address_beyond_loopback_earns_a_warning(model, monkeypatch, host, count):
    """Nothing is bound: the socket and Uvicorn are both stand-ins."""
    listener, uvicorn, addresses = MagicMock(), MagicMock(), []
    listener.__enter__().getsockname.return_value = host, 8000
    monkeypatch.setattr(serving, "_listening_socket", lambda *_: listener)
    monkeypatch.setattr("uvicorn.Server", uvicorn.Server)
    with warnings.catch_warnings(record=True, action="always") as caught:
        serving.serve(Path(__file__), lambda _: model, host, 8000, addresses.append)
    assert sum("no password" in str(one.message) for one in caught) == count
    assert host in addresses[0] and uvicorn.Server().run.called


def test_the_inputs_are_the_columns_that_a_row_must_name(model):
    assert [one.name for one in input_columns(model)] == list(ROW)
    assert call_on_all_missing_row(model, model.predict).shape == (1,)


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b"9" * 100_000, 400, "not JSON"),
        ([ROW], 422, "no list"),
        ({"rows": str(PENGUINS)}, 422, "no list"),
        ({"rows": [str(PENGUINS)]}, 422, "Row 1 is not an object"),
        ({"rows": [ROW], "level": 0.9}, 422, "not 'level'"),
        ({"rows": [{}]}, 422, "'n'"),
        ({"rows": [ROW, {"n": 1}]}, 422, "Row 2 has no 'level'"),
        ({"rows": [ROW, ROW | {"n": [1]}]}, 422, "row 2, 'n'"),
        ({"rows": [ROW | {"tags": [{}]}]}, 422, "row 1, 'tags'"),
        ({"rows": [ROW | {"years": None, "\ud800": 0}]}, 422, "'years'"),
        ({"rows": [ROW | {"years": -1}]}, 422, "'years'"),
        ({"rows": [{}] * (REQUEST_SIZE_LIMITS["rows"] + 1)}, 413, "rows"),
        ({"rows": [ROW | {str(j): 0} for j in range(1500)]}, 413, "cells"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_with_its_cause(model, request_, status, cause):
    body = request_ if isinstance(request_, bytes) else json.dumps(request_).encode()
    with pytest.raises(ff.InputError, match=cause) as caught:
        ModelAnswerer(model)(body)
    assert getattr(caught.value, "status", 422) == status


SCALARS = st.one_of(
    st.sampled_from([None, True, 10**400, 2**64, "\ud800", "\0", "", "1e999", "0000-00-00"]),
    st.integers(),
    st.floats(),
    st.text(max_size=6),
)
CHANGES = st.dictionaries(
    st.sampled_from([*ROW, "N", "", "\ud800", "^.*$"]),
    SCALARS | st.lists(SCALARS, max_size=2),
    max_size=2,
)


@settings(max_examples=30)
@given(changes=st.lists(CHANGES, min_size=1, max_size=3))
def test_any_json_gets_an_answer_or_a_cause(model, changes):
    try:
        rows = ask(model, *(ROW | change for change in changes))["rows"]
    except ff.InputError as error:
        assert any(repr(name) in str(error) for change in changes for name in change)
    else:
        assert [0 <= row["prediction"] < np.inf for row in rows] == [True] * len(changes)


def test_the_extras_are_named(model, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(ImportError, match=r"\[serve\]"):
        serving.serve(tmp_path, ff.load, "127.0.0.1", 0, print)
    with pytest.raises(ImportError, match=r"\[mlflow\]"):
        ff.mlflow.save_model(model, tmp_path)
