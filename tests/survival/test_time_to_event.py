"""`fit` with `event`, and all that is done with its model."""

import io
import json
import pickle
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from lifetimes import customers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv

import fivefold as ff
from fivefold.serving.answers import ModelAnswerer

(TABLE, _), (NEW, TRUTH) = customers(600), customers(500, 1)
QUICK = {"event": "churned", "families": "linear", "trials": 1, "folds": 2}


def fit(table=TABLE, **options):
    return ff.fit(table, "tenure", **QUICK | options)


def codes(model):
    return [warning["code"] for warning in model.summary["warnings"]]


@pytest.fixture(scope="module")
def model():
    return fit(families="linear,trees", trials=4)


def test_the_summary_sets_both_scores_against_kaplan_and_meier(model):
    summary, test = model.summary, model.summary["test"]
    assert (summary["task"], summary["event"], summary["positive"]) == (
        "survival",
        "churned",
        "Yes",
    )
    assert summary["columns"]["churned"] == "ignored" and not summary["warnings"]
    assert test["constant"]["concordance"] == 0.5 < test["scores"]["concordance"]["low"]
    assert test["scores"]["brier"]["value"] < test["constant"]["brier"]
    rows = TABLE[model.test_rows]
    truth = Surv.from_arrays(rows["churned"] == "Yes", rows["tenure"])
    tau = np.quantile(rows["tenure"], 0.9, method="higher") + 1e-9
    theirs = concordance_index_ipcw(truth, truth, -model.predict(rows), tau)[0]
    assert test["scores"]["concordance"]["value"] == pytest.approx(theirs)


def test_curves_never_rise_and_the_prediction_is_their_area(model):
    times = np.linspace(0, model.summary["longest"], 4000)
    chances = model.predict_survival(NEW, times)
    assert (np.diff(chances) <= 0).all() and (chances[:, 0] == 1).all() and chances.min() > 0
    assert_allclose(model.predict(NEW), np.trapezoid(chances, times), atol=0.01)
    assert_allclose(
        model.predict_survival(NEW.row(0, named=True), [9, 3]),
        model.predict_survival(NEW, [9, 3])[:1],
    )
    assert model.predict_survival(NEW[:0], [3, 9]).shape == (0, 2)


@pytest.mark.parametrize(
    "family", ["linear", "mlp", "trees", "basis", "kernel", "knn", "additive", Ridge()], ids=str
)
def test_each_family_learns_it(family):
    model = fit(families=[family], test_size=0)
    errors = model.predict_survival(NEW, [5, 10]) - TRUTH([5, 10])
    assert not codes(model) and errors.std() < 0.6 * TRUTH([5, 10]).std(axis=0).mean()


@pytest.mark.parametrize("family", ["linear", "mlp", "trees"])
def test_hazards_that_cross_are_learned_by_period(family):
    (table, _), (new, truth) = customers(2600, crossing=True), customers(2000, 1, crossing=True)
    model = fit(table, families=family, trials=2, test_size=0, folds=5)
    assert model.summary["winner"]["settings"]["by_period"]
    errors, plus = model.predict_survival(new, [3, 20]) - truth([3, 20]), new["plan"] == "plus"
    assert max(abs(errors[rows].mean(axis=0)).max() for rows in (plus, ~plus)) < 0.05


def test_chances_are_true_in_each_tenth_of_risk():
    (table, _), (new, truth) = customers(8000), customers(4000, 1)
    chances = fit(table).predict_survival(new, [4, 8, 14])
    errors = np.take_along_axis(chances - truth([4, 8, 14]), chances.argsort(axis=0), axis=0)
    assert abs(errors.reshape(10, -1, 3).mean(axis=1)).max() < 0.03


def test_elapsed_gives_the_chances_from_now_on(model):
    now, later = model.predict_survival(NEW, [4, 10]).T
    for elapsed in (4, np.full(len(NEW), 4), "so_far"):
        found = model.predict_survival(NEW.with_columns(so_far=4), [0, 6], elapsed=elapsed)
        assert_allclose(found, np.column_stack([now / now, later / now]))
    with pytest.warns(UserWarning, match="observed for longer"):
        found = model.predict_survival(NEW[:3], [6], elapsed=[1, None, model.summary["longest"]])
    assert np.isnan(found[:, 0]).tolist() == [False, True, True]
    for elapsed, cause in (
        (-1, "elapsed"),
        ([1, 2], "elapsed"),
        ("plan", "elapsed"),
        ("tenor", "'tenor'"),
    ):
        with pytest.raises(ff.InputError, match=cause):
            model.predict_survival(NEW, [6], elapsed=elapsed)


def test_what_cannot_be_answered_is_refused(model):
    with pytest.raises(ff.InputError, match="chance at 500 is unknown"):
        model.predict_survival(NEW, [6, 500])
    for times in ([], [-1], [np.nan], "soon", None):
        with pytest.raises(ff.InputError, match="times must be"):
            model.predict_survival(NEW, times)
    for method in (model.predict_proba, model.predict_interval):
        with pytest.raises(ff.InputError, match="predict_survival"):
            method(NEW)
    with pytest.raises(ff.InputError, match="fit with event"):
        fit(event=None).predict_survival(NEW, [6])
    with pytest.raises(ff.InputError, match="same event"):
        ff.compare(model, fit(event=None), NEW)


def changed(name, row, value):
    return TABLE.with_columns(TABLE[name].clone().scatter(row, value))


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (changed("tenure", 6, -2), {}, "cannot be negative, but it is -2 in row 7"),
        (changed("churned", range(50), "Moved"), {}, "two labels.* 'Moved', 'No', 'Yes'"),
        (TABLE.with_columns(churned=0), {}, "no event has happened"),
        (TABLE.with_columns(churned=pl.lit("No")), {"positive": "Yes"}, "no event has happened"),
        (TABLE.with_columns(churned=pl.int_range(600) == 3), {}, "too few to learn from"),
        (TABLE.with_columns(pl.col("churned").replace("No", None)), {}, "or empty"),
        (TABLE.with_columns(churned="plan"), {}, "Which label"),
        (TABLE, {"positive": "Maybe"}, "'Maybe'"),
        (TABLE, {"event": "tenure"}, "of its own"),
        (TABLE, {"event": "churn"}, "churned"),
        (TABLE, {"group": "churned"}, "of its own"),
        (TABLE, {"event": None, "task": "survival"}, "Name it as event"),
        (TABLE, {"event": None, "metric": "concordance"}, "Name it as event"),
        (TABLE, {"task": "regression"}, "event is for a time to an event"),
        (TABLE, {"metric": "rmse"}, "concordance and brier"),
        (TABLE, {"loss": "poisson"}, "loss is for"),
        (TABLE, {"quantiles": [0.5]}, "no quantiles"),
        (TABLE.rename({"churned": "subscribed"}), {"event": "subscribed"}, "Which label"),
        (TABLE.with_columns(churned=pl.date(2024, 1, 5)), {}, "holds dates"),
    ],
)
def test_bad_input_gets_its_cause(table, options, cause):
    with pytest.raises(ff.InputError, match=cause):
        fit(table, **options)


@pytest.mark.parametrize(
    ("name", "ended", "going", "positive"),
    [
        ("churned", 1, 0, None),
        ("churned", True, False, None),
        ("status", 2, 1, None),
        ("status", "Dead", "Alive", None),
        ("status", "Gone", "Active", None),
        ("status", "Churned", "Not churned", None),
        ("censored", 0, 1, None),
        ("still_customer", 0, 1, None),
        ("is_active", "no", "yes", None),
        ("status", "b", "a", "b"),
    ],
)
def test_the_event_is_found_however_it_is_written(name, ended, going, positive):
    labels = pl.Series(name, [ended if one == "Yes" else going for one in TABLE["churned"]])
    found = fit(TABLE.drop("churned").with_columns(labels), event=name, positive=positive)
    assert found.summary["positive"] == ended
    assert_array_equal(found.predict(NEW), fit().predict(NEW))


def test_zeros_and_ties_are_ordinary():
    table = customers(3000)[0].with_columns((pl.col("tenure") / 4).floor())
    model = fit(table)
    at_once = ((table["tenure"] == 0) & (table["churned"] == "Yes")).mean()
    assert model.predict_survival(table, [0]).mean() == pytest.approx(1 - at_once, abs=0.01)
    assert model.summary["training_rows"] + model.summary["test"]["rows"] == 3000


def test_with_no_censoring_the_mean_is_the_tables():
    model = fit(TABLE.with_columns(churned=1), test_size=0)
    assert model.predict(TABLE).mean() == pytest.approx(TABLE["tenure"].mean(), rel=0.03)


def test_a_typo_or_a_blank_is_left_out_but_not_the_end_of_the_watching():
    model = fit(changed("tenure", 0, 99_999).with_columns(changed("churned", 1, None)["churned"]))
    assert model.summary["longest"] < 100 and codes(model) == ["far_target", "missing_target"]
    assert "tenure or churned" in model.summary["warnings"][1]["message"]
    yearly = pl.when(pl.col("churned") == "Yes").then("tenure").otherwise(365).alias("tenure")
    assert fit(TABLE.with_columns(yearly)).summary["longest"] == 365


def test_the_test_rows_shape_nothing():
    other = NEW.with_columns(pl.col("tenure") * 3)
    assert_array_equal(fit(test=NEW).predict(NEW), fit(test=other).predict(NEW))


def test_columns_that_give_it_away_are_named_but_a_start_date_is_not():
    paid = TABLE.with_columns(paid=pl.col("tenure") * (5 + pl.col("age")))
    reason = TABLE.with_columns(reason=pl.when(pl.col("churned") == "Yes").then("plan"))
    for table, column in ((paid, "paid"), (reason, "reason")):
        leaks = [one["columns"] for one in fit(table).summary["warnings"] if one["code"] == "leak"]
        assert leaks == [[column]]
    ago = pl.col("tenure") + (pl.col("churned") == "Yes") * np.random.default_rng(0).exponential(
        8, 600
    )
    assert "leak" not in codes(fit(TABLE.with_columns(since=ago)))


def test_noise_is_called_noise():
    assert codes(fit(TABLE.select("age", "tenure", "churned"))) == ["no_signal"]


def test_weights_groups_and_time_are_kept_to():
    weighted = TABLE.with_columns(w=pl.when(pl.col("churned") == "Yes").then(3).otherwise(1))
    copied = pl.concat([TABLE, *[TABLE.filter(pl.col("churned") == "Yes")] * 2])
    ours, theirs = fit(weighted, weight="w", test_size=0), fit(copied, test_size=0)
    assert ours.predict(NEW).mean() == pytest.approx(theirs.predict(NEW).mean(), rel=0.02)
    table = TABLE.with_columns(firm=np.arange(600) % 40, start=np.arange(600))
    tested = set(table["firm"][fit(table, group="firm").test_rows])
    assert len(tested) == 8
    later = fit(table.drop("firm"), time="start")
    assert later.test_rows.min() == 480 and later.summary["refit_all"]
    assert max(abs(period["bias"]) for period in later.summary["by_period"]) < 3


def test_it_learns_from_related_tables():
    people = TABLE.with_row_index("customer_id")
    calls = pl.DataFrame({"customer_id": people["customer_id"], "minutes": people["usage"]})
    related = {"calls": pl.concat([calls, calls])}
    model = fit(people.drop("usage"), related=related)
    assert model.summary["related"]["calls"]["adds"] > 0.05
    assert not any("churned" in name for name in model.summary["importance"])
    rows = people.drop("usage", "churned")
    assert model.predict_survival(rows, [0], elapsed="tenure", related=related)[0, 0] == 1
    assert model.evaluate(people, related=related, training_rows=True)["concordance"]["low"] > 0.6


def test_it_is_saved_evaluated_refitted_compared_and_resumed(tmp_path):
    model = fit(metric="brier", journal=tmp_path / "trials")
    model.save(tmp_path / "model.ff")
    for loaded in (ff.load(tmp_path / "model.ff"), pickle.loads(pickle.dumps(model))):
        assert loaded.summary == model.summary
        assert_array_equal(loaded.predict_survival(NEW, [6]), model.predict_survival(NEW, [6]))
        scores = loaded.evaluate(TABLE[model.test_rows], strict=True)
        assert scores["brier"]["value"] == pytest.approx(scores["brier"]["expected"])
    shuffled = NEW.with_columns(NEW["usage"].reverse())
    assert loaded.evaluate(shuffled, strict=True)["brier"]["worse"]
    with pytest.raises(ff.InputError, match="no column 'churned'"):
        loaded.evaluate(NEW.drop("churned"))
    new = loaded.refit([TABLE, NEW])
    assert (new.summary["rows"], new.summary["previous"]["verdict"]) == (1100, "alike")
    assert abs(ff.compare(new, loaded, customers(300, 2)[0])["brier"]["value"]) < 0.005
    assert fit(metric="brier", journal=tmp_path / "trials").summary["resumed_trials"] == 1


def test_the_report_is_in_the_targets_unit(tmp_path):
    table = TABLE.with_columns(pl.format("{} months", pl.col("tenure").round(1)).alias("tenure"))
    model = fit(table)
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Survival curves by risk" in page and "at 15\xa0months" in page
    assert "The expected tenure falls with higher <b>usage</b>" in page
    typed = model.predict_survival(NEW[:1], [2], elapsed=["3 months"])
    assert_array_equal(typed, model.predict_survival(NEW[:1], [2], elapsed=3))


def test_the_command_writes_chances_the_soonest_rows_and_their_reasons(model, run):
    model.save("model.ff")
    (rows := NEW.filter(pl.col("tenure") < 8)[:30]).write_csv("new.csv")

    def written(*flags):
        return pl.read_csv(io.StringIO(run("predict", "model.ff", "new.csv", *flags)[1]))

    plain = written("--times", "6,12", "--explain")
    assert_allclose(plain["survival_6", "survival_12"], model.predict_survival(rows, [6, 12]))
    assert_allclose(plain.select("^share_.*$", "base").sum_horizontal(), plain["prediction"])
    top = written("--times", "6", "--elapsed", "tenure", "--top", "3", "--reasons", "1")
    ahead = model.predict_survival(rows, 6, elapsed="tenure")[:, 0]
    assert top["row"].to_list() == np.argsort(ahead)[:3].tolist()
    assert (
        top["prediction"] > top["tenure"].to_numpy().clip(model.predict(rows)[top["row"]])
    ).all()
    assert written("--top", "3")["row"].to_list() == np.argsort(model.predict(rows))[:3].tolist()
    assert_allclose(
        top["survival_6"], model.predict_survival(rows, 6, elapsed="tenure")[top["row"], 0]
    )
    assert top["reason_1"].str.starts_with("usage = ").to_list() == [True] * 3
    code, _, said = run("predict", "model.ff", "new.csv", "--times", "900")
    assert code and "is unknown" in said


@pytest.mark.filterwarnings("ignore")
def test_a_request_may_name_its_times(model):
    answerer, row = ModelAnswerer(model), NEW.drop("churned").row(0, named=True) | {"tenure": 4}

    def ask(**options):
        return json.loads(answerer(json.dumps({"rows": [row]} | options).encode()))

    assert [*ask()["rows"][0]] == ["prediction", "survival_4", "survival_8", "survival_15"]
    answer = ask(times=[6, 18], elapsed="tenure")
    assert answer["rows"][0]["survival_6"] == model.predict_survival(row, [6], elapsed=4)[0, 0]
    assert answer["rows"][0]["survival_18"] is None and "unknown" in answer["warnings"][0]
    for options in ({"times": {"a": 1}}, {"elapsed": "absent"}, {"elapsed": [1]}, {"times": [99]}):
        with pytest.raises(ff.InputError, match=next(iter(options))):
            ask(**options)


def test_a_plain_fit_of_a_duration_gives_the_command(run):
    TABLE.write_csv("customers.csv")
    quick = "--families", "linear", "--trials", "1", "--report", "report.html"
    _, shown, warned = run("fit", "customers.csv", "--target", "tenure", *quick)
    assert "add --event churned" in shown.splitlines()[2] and "may be too short" in shown
    assert "fivefold fit customers.csv --target tenure --event churned" in warned
    for names in (
        {"tenure": "hours_per_week"},
        {"tenure": "call_duration"},
        {"churned": "paperless"},
    ):
        other = ff.fit(
            TABLE.rename(names), names.get("tenure", "tenure"), **QUICK | {"event": None}
        )
        assert "censored" not in codes(other)


def test_explore_neither_shows_the_event_nor_advises_another_metric():
    summary = ff.explore(TABLE, "tenure", event="churned").summary
    assert "--event churned" in summary["command"] and "rmse" not in " ".join(summary["advice"])
    assert summary["columns"]["churned"] == "ignored"


def test_an_end_date_is_no_time_to_split_by():
    ago = np.where(TABLE["churned"] == "Yes", np.random.default_rng(0).integers(20, 700, 600), 0)
    table = TABLE.with_columns(date=np.datetime64("2024-12-31") - ago).sort("date")
    model = fit(table)
    assert model.summary["split"]["time"] is None and "leak" in codes(model)
    with pytest.raises(ff.InputError, match="ended or was last seen"):
        fit(table, time="date")


def test_durations_may_be_asked_for_as_they_were_written():
    model = fit(
        TABLE.with_columns(pl.duration(hours=(24 * pl.col("tenure")).cast(int)).alias("tenure"))
    )
    expected = model.predict_survival(NEW, [5 * 86_400, 4800])
    for times in ([timedelta(days=5), timedelta(minutes=80)], "5d, 1h 20m"):
        assert_array_equal(model.predict_survival(NEW, times), expected)
    with pytest.warns(UserWarning, match="taken as seconds"):
        model.predict_survival(NEW, [5])
