"""The server's log, and its following of the model's file."""

import json
import os
import warnings

import polars as pl
import pytest
from frames import mixed
from hypothesis import given, settings
from hypothesis import strategies as st

import fivefold as ff
from fivefold.serving.answers import ModelAnswerer
from fivefold.serving.form import Form
from fivefold.serving.log import PredictionLog
from fivefold.serving.model_file import ModelFileWatcher

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
NEW = mixed(rows=60, seed=1).with_columns(pl.col("due").cast(pl.String)).with_row_index("id")


@pytest.fixture(scope="module")
def model():
    return ff.fit(mixed(), "y", **QUICK)


def logged(model, path, *requests):
    log, answerer = PredictionLog(path), ModelAnswerer(model)
    for rows in requests:
        answerer(json.dumps({"rows": rows}).encode(), lambda *both: log.write("m", *both))


def test_check_reads_it_and_so_does_evaluate_once_the_truth_is_joined_on(model, tmp_path):
    rows = NEW.drop("y").to_dicts()
    logged(model, path := tmp_path / "log.jsonl", rows[:1], [], rows[1:])
    assert path.stat().st_mode & 0o777 == 0o600
    assert model.check(path) == model.check(NEW)
    log = pl.read_ndjson(path)
    assert log["prediction"].to_list() == model.predict(NEW).tolist()
    assert log["fivefold_request"].n_unique() == 2
    assert model.evaluate(log.join(NEW["id", "y"], on="id")) == model.evaluate(NEW)


def test_odd_keys_and_cells_stay_data(model, tmp_path):
    odd = {"a": float("nan"), "prediction": "mine", "fivefold_model": "x", "n\n": {"k": [1]}}
    logged(model, path := tmp_path / "log.jsonl", [NEW.row(0, named=True) | odd])
    [line] = pl.read_ndjson(path).to_dicts()
    assert (line["a"], line["prediction"], line["fivefold_model"]) == (None, "mine", "m")
    assert line["fivefold_prediction"] in model.classes and line["n\n"] == '{"k": [1]}'


@settings(max_examples=15)
@given(st.integers(1, 200))
def test_half_a_line_is_passed_over_and_then_removed(model, tmp_path_factory, kept):
    rows, path = NEW.drop("y").to_dicts(), tmp_path_factory.mktemp("log") / "log.jsonl"
    logged(model, path, rows[:9])
    path.write_bytes(path.read_bytes() + path.read_bytes()[:kept])
    assert len(ff.read_table(path)) == 9
    logged(model, path, rows[9:12])
    assert pl.read_ndjson(path)["id"].to_list() == list(range(12))


def test_another_file_is_not_taken_for_a_log(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"a": 1}\n{"a": ')
    with pytest.raises(ff.InputError, match="not such a log"):
        PredictionLog(path)
    assert path.read_text() == '{"a": 1}\n{"a": '
    with pytest.raises(ff.InputError, match="Line"):
        ff.read_table(path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_one_warning(model):
    with warnings.catch_warnings(record=True, action="always") as caught:
        logged(model, "/dev/full", *[NEW[:2].to_dicts()] * 3)
    assert ["No space left" in str(one.message) for one in caught] == [True]


def test_a_replaced_model_is_taken_up_and_a_damaged_one_is_not(model, tmp_path):
    model.save(path := tmp_path / "m.ff")
    first = (file := ModelFileWatcher(path, ff.load)).current_model()
    assert file.current_model() is first
    for damage in (lambda: path.write_bytes(path.read_bytes()[:-9]), path.unlink):
        damage()
        with pytest.warns(UserWarning, match=f"refused.*{first.short_file_hash} goes on") as caught:
            assert file.current_model() is file.current_model() is first
        assert len(caught) == 1
    ff.fit(mixed(), "colour", **QUICK).save(path)
    assert (
        file.current_model().answerer.title == "Predict colour"
        and file.current_model().short_file_hash != first.short_file_hash
    )


def test_a_request_that_the_form_refuses_is_not_logged(model):
    lines, rows = [], NEW.drop("y").head(2).to_dicts()
    form = Form.for_answerer(ModelAnswerer(model))
    page = form.html_reply(json.dumps({"rows": rows}).encode(), lambda *both: lines.append(both))
    assert "answer for one row" in page and lines == []
