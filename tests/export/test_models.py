"""Whole models, from `fit` to ONNX Runtime."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from frames import mixed
from internals import with_blend
from numpy.testing import assert_allclose

import fivefold as ff
from fivefold.encoding import Encoder, Scaled
from fivefold.features import Polynomial
from fivefold.learners.base import fit_features
from fivefold.runtime.blend import Bag, Blend
from fivefold.runtime.links import NumberLink
from fivefold.tuning.members import member_from_learner

QUICK = {"trials": 1, "folds": 2, "test_size": 0, "threads": 1}
FAMILIES = ["linear", "basis", "knn", "mlp", "trees"]


@cache
def fitted(family, task):
    return ff.fit(mixed(task), "y", families=family, **QUICK)


def session_of(model, tmp_path):
    model.export(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(tmp_path / "model.onnx", options)


def serve(session, frame):
    inputs = {}
    for column in session.get_inputs():
        cells = frame[column.name]
        if column.type == "tensor(string)":
            cells = cells.cast(pl.String).fill_null("")
        else:
            cells = (cells.dt.epoch("s") if cells.dtype.is_temporal() else cells).cast(pl.Float64)
        inputs[column.name] = cells.to_numpy()[:, None]
    return session.run(None, inputs)


def check(model, frame, tmp_path):
    served, ours = serve(session_of(model, tmp_path), frame), model.predict(frame)
    if model.classes is None:
        assert len(served) == 1
        assert_allclose(served[0], ours, rtol=1e-4)
    else:
        assert served[0].dtype == ours.dtype and served[0].tolist() == ours.tolist()
        assert_allclose(served[1], model.predict_proba(frame), rtol=1e-4)


def awkward():
    """Training rows, then new ones with gaps, unseen levels, huge numbers and early dates."""
    new, row = mixed(rows=120, seed=1), pl.int_range(pl.len())
    new = new.with_columns(
        a=pl.when(row % 7 > 0).then("a"),
        b=pl.when(row % 9 > 0)
        .then("b")
        .otherwise(pl.when(row % 2 > 0).then(np.inf).otherwise(-1e39)),
        colour=pl.when(row % 5 > 0).then("colour"),
        till=pl.when(row % 4 > 0).then("till").otherwise(pl.lit("new")),
        due=pl.when(row % 3 > 0).then("due").when(row % 2 > 0).then(pl.date(1968, 2, 29)),
    )
    return pl.concat([mixed(rows=300)[:60], new]).drop("y")


pytestmark = pytest.mark.filterwarnings("ignore:.*cells? of")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_on_every_task(family, task, tmp_path):
    model = fitted(family, task)
    assert model.summary["winner"]["family"] == family
    check(model, awkward(), tmp_path)


def test_a_loaded_blend(tmp_path):
    models = [fitted(family, "multiclass") for family in FAMILIES]
    bags = tuple(model._pipeline.blend.bags[0] for model in models)
    blend = Blend(bags, (0.1, 0.3, 0.15, 0.25, 0.2), replace(bags[0].link, form="probabilities"))
    with_blend(models[0], blend).save(tmp_path / "model.ff")
    check(ff.load(tmp_path / "model.ff"), awkward(), tmp_path)


@pytest.mark.parametrize("family", ["linear", "mlp"])
def test_counts(family, tmp_path):
    counts = mixed("regression").with_columns(((pl.col("y") - 10) / 2).exp().floor())
    model = ff.fit(counts, "y", metric="poisson_deviance", families=family, **QUICK)
    predictor = model._pipeline.blend.bags[0].members[0].predictor
    assert getattr(predictor, "network", predictor).log_link
    check(model, awkward(), tmp_path)


def test_products_of_columns(tmp_path):
    frame = mixed("regression").select("a", "b", "y")
    model = ff.fit(frame, "y", families="linear", **QUICK)
    learner, y = ff.Learner([Encoder([Scaled("robust")]), Polynomial(3)]), frame["y"].to_numpy()
    learner.penalty = ff.penalties.L2(0.01)
    learner.features_, Z = fit_features(learner.features, model._parse_rows(frame), y, None)
    bag = Bag((member_from_learner(learner.fit_encoded(Z, y, None)),), NumberLink())
    check(with_blend(model, Blend((bag,), (1.0,))), awkward(), tmp_path)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([False, True], {}),
        ([-1, 1], {"positive": -1}),
        (["01", "1"], {"positive": "01", "metric": "f1"}),
        ([0.5, 2.5], {"metric": "f1"}),
    ],
)
def test_labels_keep_their_type_and_order_and_threshold(labels, options, tmp_path):
    frame = mixed()
    frame = frame.with_columns(y=pl.Series(labels).gather((frame["y"] == "yes").cast(int)))
    model = ff.fit(frame, "y", families="linear", **QUICK | options)
    if "metric" in options:
        model.threshold = 0.2
    check(model, frame, tmp_path)
    about = session_of(model, tmp_path).get_modelmeta().custom_metadata_map
    assert json.loads(about["classes"]) == labels


@pytest.mark.parametrize("kinds", [{}, {"colour": "category"}])
def test_other_spellings_of_a_level_mean_what_they_mean_to_predict(kinds, tmp_path):
    frame = mixed("regression").with_columns(
        tick=pl.col("a") > 0,
        code=pl.when(pl.col("b") > 0).then(pl.lit("007")).otherwise(pl.lit("x")),
    )
    model = ff.fit(frame.drop("a", "b"), "y", families="linear", kinds=kinds, **QUICK)
    new = frame[:6].with_columns(
        colour=pl.Series(["RED", " red", "Red ", " ", "", "rouge"]),
        tick=pl.Series(["True", "TRUE", "1", "0", "false", ""]),
        code=pl.Series(["7", "7.0", "007", "X", "8", ""]),
    )
    check(model, new, tmp_path)


def test_odd_names_and_no_rows(tmp_path):
    names = {"a": "_0", "b": "probabilities", "colour": "цвет, <b>/x:0", "till": "_7", "due": "n"}
    frame = mixed("regression").rename(names)
    model = ff.fit(frame, "y", families="trees", **QUICK)
    check(model, frame, tmp_path)
    session = session_of(model, tmp_path)
    assert [(i.name, i.shape) for i in session.get_inputs()] == [
        (n, ["n", 1]) for n in names.values()
    ]
    assert serve(session, frame[:0])[0].shape == (0,)


def test_a_column_named_as_an_output_is_refused(tmp_path):
    model = ff.fit(mixed().rename({"a": "prediction"}), "y", families="linear", **QUICK)
    with pytest.raises(ff.InputError, match=r"'prediction'.*Rename"):
        model.export(tmp_path / "model.onnx")


def test_text_is_refused_by_name(tmp_path):
    frame = mixed().with_columns(note=pl.format("a {} thing from {}", "colour", "till"))
    model = ff.fit(frame, "y", families="linear", kinds={"note": "text"}, **QUICK)
    with pytest.raises(ff.InputError, match="'note'"):
        model.export(tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_graph_calls_the_cheapest_class(task, tmp_path):
    frame, plain = mixed(task), fitted("linear", task)
    model = ff.fit(
        frame,
        "y",
        families="linear",
        costs=dict.fromkeys(plain.classes, 1) | {plain.classes[0]: 8},
        **QUICK,
    )
    called = serve(session_of(model, tmp_path), frame)[0]
    assert list(called) == list(model.predict(frame)) != list(plain.predict(frame))


def test_a_target_that_is_never_negative_is_never_predicted_so(tmp_path):
    frame = mixed("regression").with_columns(y=(pl.col("y") - 11).clip(0))
    model = ff.fit(frame, "y", families="linear", **QUICK)
    assert model.predict(frame).min() == model.predict_interval(frame).min() == 0
    check(model, frame, tmp_path)
