"""A user's loss, an exposure and monotonic constraints."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from frames import as_promised, codes, mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import GammaRegressor, TweedieRegressor

import fivefold as ff
from fivefold.learners.custom_loss import CustomLoss

QUICK = {"folds": 2, "threads": 1}
ENDS = pl.DataFrame({"x": [0, 1]})


def shortage(s, y):
    return np.maximum(4 * (y - s), s - y)


def two_groups(rows=2000):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=rows)
    return pl.DataFrame({"x": x, "y": 1000 + (1 + 2 * x) * rng.exponential(200, rows)})


def claims(rows, seed=0):
    rng = np.random.default_rng(seed)
    age, years = rng.standard_normal(rows), rng.uniform(0.05, 2, rows)
    rate = 0.3 * np.exp(0.5 * age)
    return pl.DataFrame({"age": age, "years": years, "y": rng.poisson(rate * years)}), rate


@pytest.mark.parametrize("family", ["linear", "mlp", "trees"])
def test_a_function_in_the_target_s_units_finds_its_quantile(family):
    frame = two_groups()
    model = ff.fit(frame, "y", loss=shortage, families=family, trials=1, test_size=0, **QUICK)
    expected = [frame.filter(x=x)["y"].quantile(0.8) for x in (0, 1)]
    assert_allclose(model.predict(ENDS), expected, rtol=0.04)


def test_it_is_the_metric_and_the_saved_model_does_not_need_it(tmp_path):
    frame = mixed("regression")
    model = ff.fit(
        frame, "y", loss=lambda s, y: shortage(s, y), families="knn,mlp", trials=2, **QUICK
    )
    test, summary = frame[model.test_rows], model.summary
    assert (summary["metric"], summary["higher_is_better"]) == ("loss", False)
    score = shortage(model.predict(test), test["y"].to_numpy()).mean()
    assert summary["test"]["scores"]["loss"]["value"] == pytest.approx(score)
    assert summary["test"]["constant"]["loss"] == pytest.approx(
        shortage(frame["y"].quantile(0.8), test["y"].to_numpy()).mean(), rel=0.05
    )
    model.save(tmp_path / "model.ff")
    loaded = ff.load(tmp_path / "model.ff")
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    loaded.report(tmp_path / "report.html")
    loaded.export(tmp_path / "model.onnx")


def test_a_family_that_cannot_train_on_it_is_shifted_to_suit_it():
    frame = mixed("regression", 1000)
    model = ff.fit(frame, "y", loss=shortage, families="basis", trials=1, **QUICK)
    new = mixed("regression", 2000, seed=1)
    assert np.mean(new["y"].to_numpy() < model.predict(new)) == pytest.approx(0.8, abs=0.07)


def test_a_function_that_is_undefined_below_zero_is_kept_above_it():
    frame, _ = claims(800)
    options = {"families": "linear,trees", "trials": 2, **QUICK}
    model = ff.fit(frame, "y", loss=lambda s, y: s - y * np.log(s), **options)
    assert (model.summary["task"], "trial_failed" in codes(model)) == ("regression", False)
    assert model.predict(frame).min() > 0


@pytest.mark.parametrize("family", ["linear", "mlp", "trees"])
def test_a_function_of_logits_sets_the_threshold_and_probabilities_stay_calibrated(family):
    def cautious(s, y):
        return 4 * y * np.logaddexp(0, -s) + (1 - y) * np.logaddexp(0, s)

    x = np.arange(1200) % 2
    frame = pl.DataFrame({"x": x, "y": np.random.default_rng(0).random(1200) < 0.2 + 0.3 * x})
    model = ff.fit(frame, "y", loss=cautious, families=family, trials=1, test_size=0, **QUICK)
    assert_allclose(model.predict_proba(ENDS)[:, 1], [0.2, 0.5], atol=0.04)
    assert model.threshold == pytest.approx(0.2)  # at which the loss itself calls either class


def test_a_part_for_many_classes_reaches_every_family():
    options = {"families": "linear,mlp,trees", "trials": 3, **QUICK}
    model = ff.fit(mixed("multiclass").drop("due", "till"), "y", loss=ff.losses.Hinge(), **options)
    assert "trial_failed" not in codes(model)
    constant = model.summary["test"]["constant"]["Hinge"]
    assert {row["family"] for row in model.summary["leaderboard"]} >= {"linear", "mlp", "trees"}
    assert all(row["score"] < constant / 2 for row in model.summary["leaderboard"])


@pytest.mark.parametrize(
    ("loss", "metric", "centre"),
    [
        ("squared", "rmse", np.mean),
        ("absolute", "mae", np.median),
        ("gamma", "gamma_deviance", np.mean),
        ("tweedie", "tweedie_deviance", np.mean),
        (ff.losses.Huber(1.0), "huber", np.median),
        (ff.losses.Quantile(0.2), "pinball_0.2", lambda y: np.quantile(y, 0.2)),
    ],
)
def test_a_named_loss_or_a_part_sets_the_metric_and_the_aim(loss, metric, centre):
    frame = two_groups(1000)
    model = ff.fit(frame, "y", loss=loss, families="linear,trees", trials=2, test_size=0, **QUICK)
    assert (model.summary["metric"], "trial_failed" in codes(model)) == (metric, False)
    expected = [centre(frame.filter(x=x)["y"].to_numpy()) for x in (0, 1)]
    assert_allclose(model.predict(ENDS), expected, rtol=0.03)


@pytest.mark.parametrize(
    ("loss", "oracle"),
    [
        (ff.losses.Gamma(), GammaRegressor(alpha=0, tol=1e-10)),
        (ff.losses.Tweedie(1.3), TweedieRegressor(power=1.3, alpha=0, tol=1e-10)),
    ],
)
def test_losses_for_amounts_match_scikit_learn(loss, oracle):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y = rng.gamma(2, np.exp(X @ [0.5, -0.3, 0]))
    assert_allclose(ff.Learner(loss=loss).fit(X, y).coef_, oracle.fit(X, y).coef_, atol=1e-5)


def test_the_secant_of_a_parabola_is_its_curvature():
    scores, y = np.random.default_rng(0).standard_normal((2, 9))
    slope, curvature = CustomLoss("own", lambda s, y: 3 * (s - y) ** 2).derivatives(scores, y)
    assert_allclose([slope, curvature], [6 * (scores - y), np.full(9, 6)])


@pytest.mark.parametrize("options", [{}, {"loss": "squared"}, {"refit_all": True, "blend": False}])
def test_a_prediction_is_proportional_to_its_exposure(options, tmp_path):
    (frame, _), (new, rate) = claims(4000), claims(500, seed=1)
    model = ff.fit(
        frame, "y", exposure="years", families="linear,trees", trials=2, **options | QUICK
    )
    model.save(tmp_path / "model.ff")
    model, predictions = ff.load(tmp_path / "model.ff"), model.predict(new)
    assert_array_equal(model.predict(new.with_columns(pl.col("years") * 2)), 2 * predictions)
    assert predictions.sum() == pytest.approx(rate @ new["years"].to_numpy(), rel=0.08)
    assert_allclose(model.explain(new[:3]).sum_horizontal(), predictions[:3])
    if not options:
        assert model.summary["metric"] == "poisson_deviance"
        assert model.evaluate(frame[model.test_rows]) == as_promised(
            model.summary["test"]["scores"]
        )
        model.export(tmp_path / "model.onnx")
        inputs = {name: new[name].to_numpy()[:, None] for name in ("age", "years")}
        [exported] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
        assert_allclose(exported, predictions, rtol=1e-5)
        with pytest.raises(ff.InputError, match="exposure 'years' is -1"):
            model.predict(new.with_columns(years=-1.0))


@pytest.fixture(scope="module", params=["binary", "regression", "absolute", "additive"])
def constrained(request):
    """The constraint on `b` goes against the truth, half of the time."""
    task = "binary" if request.param == "binary" else "regression"
    more = {"absolute": {"loss": "absolute"}, "additive": {"families": "additive"}}
    frame, loss = mixed(task), more.get(request.param, {})
    model = ff.fit(frame, "y", monotonic={"a": 1, "b": -1, "due": 1}, trials=3, **loss | QUICK)
    return model, frame


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=8)
@given(column=st.sampled_from(["a", "b", "due"]), row=st.integers(0, 299))
def test_no_step_goes_the_wrong_way_in_or_beyond_the_training_range(constrained, column, row):
    model, frame = constrained
    grid = np.concatenate([[-1e6], np.linspace(-4, 4, 300), [1e6]])
    values = np.datetime64("2019-06-01") + 5 * np.arange(302) if column == "due" else grid
    rows = frame[[row] * 302].with_columns(pl.Series(column, values))
    answers = model.predict_proba(rows)[:, 1] if model.classes else model.predict(rows)
    assert np.all(np.diff(answers) * (-1 if column == "b" else 1) >= 0)
    assert column != "a" or answers[-1] > answers[0]


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("binary", {"loss": "poisson"}, "needs numbers"),
        ("regression", {"loss": "poison"}, "Did you mean 'poisson'"),
        ("regression", {"loss": "squared", "task": "binary"}, "loss is for regression"),
        ("regression", {"loss": "squared", "metric": "auc"}, "metric is for classification"),
        ("regression", {"loss": "gamma", "target": "a"}, "above zero"),
        ("regression", {"loss": ff.losses.Squared}, "brackets"),
        ("binary", {"loss": ff.losses.ZeroOne()}, "no slope"),
        ("regression", {"loss": lambda s, y: np.mean((s - y) ** 2)}, "one number for each row"),
        ("regression", {"loss": lambda s, y: s - y}, "falls without end"),
        ("regression", {"loss": lambda s: s}, "cannot be trained on"),
        ("regression", {"exposure": "a"}, "exposure 'a' is -"),
        ("regression", {"exposure": "y"}, "its own"),
        ("binary", {"exposure": "a", "task": "binary"}, "exposure is for regression"),
        ("regression", {"monotonic": {"a": 2}}, "1 or -1"),
        ("regression", {"monotonic": {"colour": 1}}, "category"),
        ("regression", {"monotonic": {"y": 1}}, "does not learn from"),
        ("multiclass", {"monotonic": {"a": 1}}, "a number or two classes"),
        ("regression", {"monotonic": {"a": 1}, "families": "mlp"}, "mlp cannot be held monotonic"),
    ],
)
def test_options_that_cannot_work_are_refused_before_any_search(
    task, options, message, monkeypatch
):
    monkeypatch.setattr("fivefold.fitting.search_driver.Search", None)
    with pytest.raises(ff.InputError, match=message):
        ff.fit(mixed(task), **{"target": "y"} | options)


@pytest.mark.parametrize(
    "change", [{"loss": lambda s, y: shortage(y, s)}, {"loss": None}, {"monotonic": {"a": 1}}]
)
def test_a_journal_notices_another_loss_or_constraint(change, tmp_path):
    options = {"loss": lambda s, y: shortage(s, y), "metric": "mae", "families": "knn,additive"}
    options |= {"journal": tmp_path / "search.journal", "trials": 1, **QUICK}
    ff.fit(mixed("regression"), "y", **options)
    with pytest.raises(ff.InputError, match="another search"):
        ff.fit(mixed("regression"), "y", **options | change)


def test_the_estimators_take_a_loss_and_constraints():
    frame = two_groups(600)
    aims = {"loss": shortage, "monotonic": {"x": -1}, "trials": 1, **QUICK}
    ends = ff.AutoRegressor(**aims).fit(frame.drop("y"), frame["y"]).predict(ENDS)
    assert_allclose(ends, frame["y"].quantile(0.8), rtol=0.04)


def test_a_loss_that_weighs_one_of_many_classes_sets_their_costs():
    def weighted(s, y):
        return np.array([1, 5, 1])[y] * (np.log(np.exp(s).sum(axis=1)) - s[np.arange(len(y)), y])

    frame = pl.DataFrame({"x": np.arange(600) % 2, "y": list("aabbcc") * 100, "z": range(600)})
    options = {"families": "linear", "trials": 1, "test_size": 0, "kinds": {"z": "number"}}
    model = ff.fit(frame, "y", loss=weighted, **options, **QUICK)
    assert_allclose(model.predict_proba(frame), 1 / 3, atol=0.05)
    assert model.summary["costs"] == {"a": 1, "b": 5, "c": 1}
    assert set(model.predict(frame)) == {"b"}
