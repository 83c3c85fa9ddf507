"""A table of cells written for people, through fit, predict, explanations, saving and export."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import fivefold as ff

MODES = np.array(["bus", "tram", "walk", "bike"])
READINGS = {
    "mass": "number, in kg",
    "trip": "duration, in seconds",
    "lead": "number, or a bound on it",
    "modes": "set of labels, split at ';'",
    "where": "2 numbers",
    "phone model": "3 parts, split at ','",
    "wait": "duration, in min",
}


def table(rows, seed):
    """Every column adds about as much to the target, so a high score needs them all."""
    rng = np.random.default_rng(seed)
    mass, trip, lead, north = rng.uniform(0, 1, (4, rows))
    has, size = rng.random((rows, 4)) < 0.5, rng.integers(0, 4, rows)
    wait = mass + trip + (lead < 0.2) + has[:, 1] + north + size / 3
    return pd.DataFrame(
        {
            "mass": [f"{900 * m:.1f} kg" for m in mass],
            "trip": [f"{int(40 * t)}h {int(2400 * t) % 60}m" for t in trip],
            "lead": ["<0.2" if x < 0.2 else f"{x:.2f}" for x in lead],
            "modes": [";".join(rng.permutation(MODES[row])) for row in has],
            "where": [f"({50 * n:.2f}, {rng.normal():.2f})" for n in north],
            "phone model": [f"{rng.choice(MODES)},M{rng.integers(20)},{64 * s}GB" for s in size],
            "wait": [f"{60 * w:.0f} min" for w in wait],
        }
    )


@pytest.fixture(scope="module")
def model():
    return ff.fit(table(400, 0), "wait", trials=1, families=["linear"])


def test_the_signal_is_kept(model):
    fresh = table(300, 1)
    minutes = fresh["wait"].str.removesuffix(" min").astype(float)
    assert r2_score(minutes, model.predict(fresh)) > 0.98
    assert model.evaluate(fresh)["r2"]["value"] > 0.98
    assert not model.summary["warnings"]


def test_results_speak_of_the_users_columns(model, tmp_path):
    features = list(READINGS)[:-1]
    assert model.summary["readings"] == READINGS
    assert list(model.summary["columns"]) == features
    assert model.explain(table(3, 1)).columns[:-1] == features
    explored = ff.explore(table(100, 0), "wait")
    assert explored.summary["readings"] == READINGS
    for page in (model, explored):
        page.report(tmp_path / "page.html")
        html = (tmp_path / "page.html").read_text()
        assert "number, in kg" in html and "duration, in min" in html


def test_a_saved_model_reads_them_alike(model, tmp_path):
    model.save(tmp_path / "model.ff")
    fresh = table(20, 1)
    fresh.to_csv(tmp_path / "new.csv", sep=";", index=False)
    assert_allclose(
        ff.load(tmp_path / "model.ff").predict(tmp_path / "new.csv"), model.predict(fresh)
    )


def test_export_refuses_by_name_a_column_of_several_values(model, tmp_path):
    with pytest.raises(ff.InputError, match="'lead', 'modes', 'where', 'phone model'"):
        model.export(tmp_path / "model.onnx")


def test_an_estimator_uses_a_column_that_counts():
    X = np.column_stack([np.arange(100), np.random.default_rng(0).normal(size=100)])
    estimator = ff.AutoRegressor(trials=1, families=["linear"]).fit(X, 3 * X[:, 0])
    assert estimator.score(X, 3 * X[:, 0]) > 0.99


@pytest.mark.parametrize("kind", [ff.AutoRegressor, ff.AutoClassifier])
def test_an_estimator_takes_masked_cells_as_missing(kind):
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(80, 2)), rng.random((80, 2)) < 0.1
    y, known = (X[:, 0] > 0).astype(int), np.arange(80) % 8 > 0
    masked = np.ma.array(np.where(hidden, 1e6, X), mask=hidden)
    plain = np.where(hidden, np.nan, X)
    ours = kind(trials=1, families=["linear"]).fit(
        masked, np.ma.array(np.where(known, y, 9), mask=~known)
    )
    theirs = kind(trials=1, families=["linear"]).fit(plain[known], y[known])
    assert_allclose(ours.predict(masked), theirs.predict(plain))


def test_export_starts_from_the_values_that_read_table_gives(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    rows = table(200, 0)[["mass", "trip", "wait"]]
    rows["at"] = pd.date_range("2023-03-25", periods=200, freq="37h", tz="Europe/Paris")
    rows["wait"] = ff.read_table(rows)["wait"].to_numpy() + 9 * rows["at"].dt.hour
    model = ff.fit(rows, "wait", trials=1, families=["linear"])
    assert model.summary["readings"]["at"] == "date, with its local hour"
    model.export(tmp_path / "model.onnx")
    values = ff.read_table(rows, drop="wait").with_columns(pl.col("at").dt.epoch("s"))
    inputs = {column.name: column.to_numpy().astype(float)[:, None] for column in values}
    [answers] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    assert_allclose(answers, model.predict(rows), rtol=1e-4)
