"""The split follows the use, and a use that it does not test is measured beside it."""

import numpy as np
import polars as pl
import pytest
from frames import codes, message
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff
from fivefold.encoding.trends import trending_column_positions
from fivefold.folds import Fold, SplitDesign, subsample_training_rows
from fivefold.losses import Squared
from fivefold.options import Options
from fivefold.problem.sealing import build_sealed_problem, read_table_for_fit
from fivefold.runtime.links import NumberLink
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.tasks.numbers.links import link_adjusted_to_minimise_loss

QUICK = {"trials": 1, "families": "linear", "folds": 3, "threads": 1}
N, RNG = 300, np.random.default_rng(0)
X, NOISE, SHUFFLED = RNG.normal(size=N), RNG.normal(size=N), RNG.permutation(N)
DAYS, ROW = np.datetime64("2020-01-01") + np.arange(N), np.arange(N)
PLAIN = pl.DataFrame({"x": X, "y": 2 * X + NOISE})
BLANKED = pl.Series(DAYS).scatter([3, 200], None)
TRAIT = RNG.normal(size=50)[ROW // 6]


def sealed(frame, **options):
    options = Options(frame, "y", **options)
    return build_sealed_problem(read_table_for_fit(options), options)


def uses(frame, **options):
    problem = sealed(frame, **options)
    return (
        problem.roles.time,
        problem.roles.group,
        [use.column for use in problem.untested_scenarios],
    )


@pytest.mark.parametrize(
    ("columns", "time", "group", "others"),
    [
        ({"date": DAYS[SHUFFLED]}, "date", None, []),
        ({"Datum": BLANKED}, "Datum", None, []),
        ({"shipped": DAYS[SHUFFLED] + 3, "ordered": DAYS[SHUFFLED]}, "ordered", None, []),
        ({"dob": DAYS[SHUFFLED] - 9000, "visit": DAYS[SHUFFLED]}, "visit", None, []),
        ({"timestamp": 1.6e9 + 1e4 * SHUFFLED}, "timestamp", None, []),
        ({"year": 2000 + ROW % 10, "state": ROW // 10}, "year", None, ["state"]),
        ({"cutoff": DAYS[ROW % 6 * 30], "userId": ROW // 6}, "cutoff", None, ["userId"]),
        ({"patient_no": SHUFFLED // 5}, None, "patient_no", []),
        ({"hen": ROW // 6, "week": ROW % 6, "diet": ROW // 6 % 4}, None, "hen", []),
        ({"signup_date": DAYS[SHUFFLED]}, None, None, ["signup_date"]),
        ({"year": 2000 + RNG.integers(20, size=N)}, None, None, ["year"]),
        ({"store": SHUFFLED // 6}, None, None, ["store"]),
        ({"region": np.char.add("r", (ROW % 20).astype(str))}, None, None, ["region"]),
        ({"birth_date": DAYS, "last_order": DAYS, "dueDate": DAYS}, None, None, []),
        ({"age": 20 + ROW // 6, "band": ROW // 60}, None, None, []),
        ({"years_at_company": SHUFFLED // 10}, None, None, []),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_only_what_is_plain_is_guessed(columns, time, group, others):
    assert uses(PLAIN.with_columns(**columns)) == (time, group, others)


def test_the_users_of_a_table_of_ratings_are_no_group():
    users, items = np.repeat(np.arange(100), 20), RNG.integers(80, size=2000)
    frame = pl.DataFrame({"user_id": users, "item_id": items, "y": RNG.normal(size=2000)})
    assert uses(frame) == (None, None, ["user_id"])


def test_a_guess_can_be_turned_off_and_yields_to_what_the_user_says():
    frame = PLAIN.with_columns(date=DAYS, customer=SHUFFLED // 5)
    assert uses(frame, time=False) == (None, "customer", ["date"])
    assert uses(frame, group="customer") == (None, "customer", ["date"])
    assert uses(frame, test=frame[:20]) == (None, None, [])
    assert uses(frame, drop=["date", "customer"]) == (None, None, [])
    random = sealed(frame, time=False, group=False).test_positions
    assert_array_equal(random, sealed(PLAIN).test_positions)


def test_a_guess_that_leaves_nothing_to_test_is_not_made():
    assert uses(PLAIN.with_columns(date=DAYS, y=ROW < 100)) == (None, None, ["date"])


@settings(max_examples=40)
@given(st.data())
def test_no_guess_refuses_a_table_or_loses_a_row(data):
    def column(most):
        values = st.lists(st.integers(0, most), min_size=45, max_size=45)
        return np.array(data.draw(values))

    frame = pl.DataFrame({"x": X[:45], "date": DAYS[column(8)], "id": column(20)})
    problem = sealed(frame.with_columns(y=np.append([0, 1] * 3, column(1)[6:])))
    assert sorted([*problem.train.positions, *problem.test_positions]) == list(range(45))


@pytest.fixture(scope="module")
def walk():
    frame = pl.DataFrame({"date": DAYS, "x": X, "y": NOISE.cumsum() + ROW / 10})
    return frame, ff.fit(frame, "y", **QUICK | {"families": "trees"})


def test_the_model_that_ships_has_learned_from_the_latest_rows(walk):
    frame, model = walk
    assert model.summary["split"] == {"time": "date", "group": None, "guessed": True}
    assert model.summary["trained_through"] == str(DAYS[-1])
    before = ff.fit(frame, "y", refit_all=False, **QUICK | {"families": "trees"})
    assert before.summary["trained_through"] == str(DAYS[239])
    assert before.summary["test"] == model.summary["test"]
    errors = [np.abs(one.predict(frame[-20:]) - frame["y"][-20:]).mean() for one in (model, before)]
    assert errors[0] < errors[1] / 2


def test_each_period_has_the_score_and_the_bias_of_its_rows():
    frame = PLAIN.with_columns(date=DAYS)
    model = ff.fit(frame, "y", refit_all=False, **QUICK)
    held = model.out_of_fold
    parts = [(one["row"], one["prediction"]) for one in held.partition_by("fold")]
    parts.append((model.test_rows, model.predict(frame[model.test_rows])))
    for period, (rows, said) in zip(model.summary["by_period"], parts, strict=True):
        errors = np.array(said) - frame["y"].to_numpy()[rows]
        assert (period["start"], period["end"]) == (str(DAYS[min(rows)]), str(DAYS[max(rows)]))
        assert_allclose(
            [period["score"], period["bias"]], [np.sqrt(np.mean(errors**2)), errors.mean()]
        )
    assert "getting_worse" not in codes(model)


@pytest.mark.parametrize(
    ("change", "said"), [(3 * NOISE[::-1], "its rmse is"), (np.ones(N), "too low by")]
)
def test_the_verdict_says_when_it_is_getting_worse(change, said, run):
    PLAIN.with_columns(date=DAYS, y=pl.col("y") + (ROW >= 240) * change).write_csv("t.csv")
    flags = "--trials", 1, "--families", "linear", "--out", "m.ff", "--report", "r.html"
    _, output, _ = run("fit", "t.csv", "--target", "y", *flags)
    assert said in message(ff.load("m.ff"), "getting_worse")
    assert "it is getting worse over time" in output and "(--no-time)" in output
    with open("r.html", encoding="utf-8") as page:
        text = page.read()
    assert "The bias, period by period" in text and "The model is getting worse over time" in text


def test_the_worse_end_of_the_interval_allows_for_how_periods_differ():
    y = 2 * X + NOISE * np.where((ROW > 140) & (ROW < 190), 6, 1)
    summary = ff.fit(PLAIN.with_columns(date=DAYS, y=y), "y", **QUICK).summary
    score, periods = summary["test"]["scores"]["rmse"], [p["score"] for p in summary["by_period"]]
    assert score["high"] == pytest.approx(score["value"] + 2 * np.std(periods, ddof=1))


def stores(effect, seed=0, count=30):
    rng = np.random.default_rng(seed)
    store, (x, noise) = rng.integers(count, size=900), rng.normal(size=(2, 900))
    y = x + effect * rng.normal(size=count)[store] + 0.5 * noise
    return pl.DataFrame({"store": [f"s{seed}-{n}" for n in store], "x": x, "y": y})


def test_an_open_use_is_scored_as_the_model_does_in_it(run):
    stores(2).write_csv("t.csv")
    flags = "--trials", 1, "--families", "linear", "--out", "m.ff", "--report", "r.html"
    _, output, _ = run("fit", "t.csv", "--target", "y", *flags)
    model = ff.load("m.ff")
    [use], test = model.summary["other_uses"], model.summary["test"]["scores"]
    assert (use["kind"], use["column"], use["worse"]) == ("new_groups", "store", True)
    assert use["scores"].keys() == test.keys()
    with pytest.warns(UserWarning, match="unseen"):
        new = model.evaluate(stores(2, seed=1, count=200))["rmse"]["value"]
    assert test["rmse"]["high"] < use["scores"]["rmse"]["low"] < new < use["scores"]["rmse"]["high"]
    with open("r.html", encoding="utf-8") as page:
        assert all("store that it has not seen" in text for text in (output, page.read()))


def test_a_use_that_is_no_worse_is_not_called_so():
    [use] = ff.fit(stores(0), "y", **QUICK).summary["other_uses"]
    assert not use["worse"]


def test_later_rows_are_measured_when_the_guess_is_off(walk):
    summary = ff.fit(walk[0], "y", time=False, **QUICK | {"families": "trees"}).summary
    [use] = summary["other_uses"]
    assert (use["kind"], use["worse"], summary["by_period"]) == ("later", True, [])


def test_the_flags_turn_the_guesses_off_and_are_repeated(run):
    PLAIN.with_columns(date=DAYS, customer=SHUFFLED // 5).write_csv("t.csv")
    start = "fit", "t.csv", "--target", "y", "--trials", 1, "--families", "linear"
    assert not run(*start, "--no-time", "--no-group", "--out", "m.ff")[0]
    model = ff.load("m.ff")
    assert model.summary["split"] == {"time": None, "group": None, "guessed": False}
    assert "--no-group --no-time" in model._report_html()
    assert "not both" in run(*start, "--time", "date", "--no-time")[2]


def test_a_refit_and_a_journal_keep_their_split(walk, tmp_path):
    frame, model = walk
    few = frame.with_columns(date=DAYS[ROW // 75])  # too few days to be guessed
    assert model.refit(few).summary["split"] == model.summary["split"]
    assert model.refit(frame, time=False).summary["split"]["time"] is None
    undated = ff.fit(few, "y", **QUICK)
    assert undated.refit(frame).summary["split"]["time"] is None
    first, again = (ff.fit(frame, "y", journal=tmp_path / "j", **QUICK) for _ in range(2))
    assert (again.summary["resumed_trials"], again.summary["split"]) == (1, first.summary["split"])


def test_recent_rows_count_for_more_where_the_pattern_has_changed():
    y = np.where(ROW < 60, -2, 2) * X + 0.3 * NOISE
    model = ff.fit(PLAIN.with_columns(date=DAYS, y=y), "y", **QUICK | {"trials": 4})
    assert model.summary["winner"]["settings"]["half_life"] == 0.1
    slope = np.diff(model.predict({"x": [0, 1], "date": [DAYS[-1].item()] * 2}))
    assert slope == pytest.approx(2, abs=0.25)


def test_a_trial_without_the_trend_ignores_what_only_tells_the_date(monkeypatch):
    monkeypatch.setattr("fivefold.tuning.recency._HALF_LIFE_NO_TREND_PAIRS", [(0.0, True)])
    weekend = ~np.is_busday(DAYS)
    frame = PLAIN.with_columns(date=DAYS, counter=ROW + NOISE, y=X + ROW / 50 + 3 * weekend)
    model = ff.fit(frame, "y", **QUICK | {"families": "trees"})
    assert_array_equal(model.predict(frame), model.predict(frame.with_columns(counter=150.0)))
    friday, saturday = model.predict({"x": [0, 0], "counter": [9, 9], "date": DAYS[2:4].tolist()})
    assert saturday > friday + 1


def test_trending_columns_are_those_whose_ranks_follow_the_time():
    values = np.column_stack([X, np.exp(-ROW / 50), ROW % 7, ROW > 150])
    rows = Rows(tuple(Column(name, "number") for name in "abcd"), values)
    assert trending_column_positions(rows, 1.0 * ROW) == (1, 3)


def test_weights_halve_and_a_sample_in_time_order_spans_the_past():
    design = SplitDesign(np.zeros(N, int), ROW, 1.0 * ROW)
    weights = design.recency_weights(0.1)
    assert_allclose([weights.mean(), *weights[30:] / weights[:-30]], [1, *[2] * 270])
    kept = subsample_training_rows(Fold(ROW, ROW[:0]), design, 90, np.random.default_rng(0)).train
    assert 5 < np.sum(kept < 100) < np.sum(kept >= 200)


def test_a_log_target_is_corrected_for_its_noise_and_not_for_its_drift():
    outputs, noise = RNG.normal(size=(2, 50_000))
    targets, link = Targets(np.exp(outputs + 0.3 + 0.5 * noise)), NumberLink(logged=True, factor=2)
    factors = [
        link_adjusted_to_minimise_loss(link, outputs, targets, Squared(), later).factor
        for later in (True, False)
    ]
    assert_allclose(factors, np.exp([0.5**2 / 2, 0.3 + 0.5**2 / 2]), rtol=0.02)
