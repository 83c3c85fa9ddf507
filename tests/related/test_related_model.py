"""A model of related tables, from its split to all that one does with it."""

import io
import json
import warnings
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from frames import codes
from shops import QUICK, START, buyers, labelled, shop
from sklearn.metrics import roc_auc_score

import fivefold as ff
from fivefold.budget import Budget
from fivefold.fitting.steps import read_and_seal_problem
from fivefold.options import Options
from fivefold.problem.folding import with_folds
from fivefold.problem.sampling import read_table_or_sample
from fivefold.related import planning
from fivefold.serving.answers import ModelAnswerer
from fivefold.tuning.journal import JournalHead

CUSTOMERS, WHOLE = shop(200, 300)
NOW = START + timedelta(240)
SHOP = WHOLE | {"orders": WHOLE["orders"].filter(pl.col("ordered_at") < NOW)}
SHOP["lines"] = SHOP["lines"].join(SHOP["orders"], left_on="order", right_on="id", how="semi")


@pytest.fixture(scope="module")
def model():
    return buyers(CUSTOMERS.with_columns(name=pl.format("Ana Tester{}", "customer_id")), SHOP)


@pytest.mark.parametrize(("within", "gap", "days"), [("30d", None, 30), ("1w", "20d", 20)])
def test_no_training_window_reaches_into_a_later_fold_or_the_test(within, gap, days):
    options = Options(
        CUSTOMERS, "orders", related={"orders": SHOP["orders"]}, within=within, gap=gap
    )
    budget = Budget.for_fit(30, 1)
    problem = with_folds(
        read_and_seal_problem(
            options, budget, JournalHead(), lambda: read_table_or_sample(options, budget)
        )[0],
        options,
        budget,
        JournalHead(),
    )
    time = problem.train.split_design.time
    leads = [time[fold.held].min() - time[fold.train].max() for fold in problem.folds]
    leads += [problem.test.split_design.time.min() - time.max()]
    assert len(leads) > 3 and days <= min(leads) / 86_400 <= days + 2
    last = datetime.fromisoformat(problem.flattening.cut_off_summary["ends"][-1])
    assert NOW - timedelta(3) <= last <= SHOP["orders"]["ordered_at"].max()
    assert (
        len(set(problem.test.split_design.bootstrap_cluster_ids())) > 150
    )  # a customer each, not a cut-off each


def test_it_scores_later_events_as_it_said(model):
    earlier, later = (
        WHOLE["orders"].filter(when)["buyer"].implode()
        for when in (
            pl.col("ordered_at") < NOW,
            pl.col("ordered_at").is_between(NOW, NOW + timedelta(30)),
        )
    )
    rows = CUSTOMERS.filter(pl.col("customer_id").is_in(earlier))
    with warnings.catch_warnings(action="error"):
        chances = model.predict_proba(rows, related=SHOP, at=NOW)[:, 1]
        assert model.predict_proba(rows, related=WHOLE, at=NOW)[:, 1].tolist() == chances.tolist()
        scored = model.evaluate(CUSTOMERS, related=WHOLE, at=NOW)["auc"]["value"]
    stated = model.summary["test"]["scores"]["auc"]
    assert scored == pytest.approx(roc_auc_score(rows["customer_id"].is_in(later), chances))
    assert 0.7 < stated["low"] < scored < stated["high"] + 0.05
    assert model.summary["warnings"] == [] and model.summary["columns"]["name"] == "ignored"
    assert model.test_rows.max() < len(CUSTOMERS) > model.out_of_fold["row"].max()
    tables = model.summary["related"]
    assert tables["orders"]["adds"] > 0.1 > abs(tables["products"]["adds"])


def test_at_is_by_default_just_after_the_last_event(model):
    found = model.features(CUSTOMERS, related=SHOP)
    assert found["number of orders"].sum() == len(SHOP["orders"])
    assert found["days since the last of orders"].min() < 1e-4


def test_evaluate_takes_only_whole_windows_and_says_which_were_learned(model):
    last = datetime.fromisoformat(model.summary["trained_through"])
    for at in (None, last + timedelta(5)):
        with pytest.raises(ff.InputError, match="rows were trained on"):
            model.evaluate(CUSTOMERS, related=WHOLE if at else SHOP, at=at)
    assert model.evaluate(CUSTOMERS, related=SHOP, training_rows=True)["auc"]["value"] > 0.7
    with pytest.warns(UserWarning, match="has learned from the outcomes up to"):
        model.evaluate(CUSTOMERS, related=WHOLE, at=last + timedelta(25))
    with pytest.raises(ff.InputError, match="not yet known: they need orders up to"):
        model.evaluate(CUSTOMERS, related=SHOP, at=NOW)


def test_a_log_that_does_not_cover_the_rows_earns_a_warning(model):
    with pytest.warns(UserWarning, match=r"events of orders stop at 2024-08-2.* 6\d days before"):
        model.predict(CUSTOMERS, related=SHOP, at=NOW + timedelta(60))
    recent = WHOLE["orders"].filter(pl.col("ordered_at") > START + timedelta(150))
    with pytest.warns(UserWarning, match="events of orders start at 2024-05"):
        model.predict(CUSTOMERS, related=WHOLE | {"orders": recent})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"related": None}, "needs the related tables 'orders', .* none was given"),
        ({"related": {"orders": SHOP["orders"]}}, "needs the related tables 'lines', 'products'"),
        (
            {"related": SHOP | {"orders": SHOP["orders"].drop("total")}},
            "'orders'.* no column 'total'",
        ),
        ({"rows": CUSTOMERS.drop("customer_id")}, "no column 'customer_id'"),
        ({"rows": CUSTOMERS.with_columns(pl.nth(0) + 1000)}, "among the keys of orders"),
        ({"at": "soon"}, "at must be a date"),
    ],
)
def test_new_rows_that_cannot_be_derived_are_refused(model, given, cause):
    with pytest.raises(ff.InputError, match=cause):
        model.predict(**{"rows": CUSTOMERS, "related": SHOP} | given)


def test_a_file_holds_how_to_derive_and_no_event(model, tmp_path):
    model.save(tmp_path / "a.ff")
    loaded, rows = ff.load(tmp_path / "a.ff"), CUSTOMERS[:9]
    expected = model.predict_proba(rows, related=SHOP)
    assert loaded.predict_proba(rows.to_dicts(), related=SHOP) == pytest.approx(expected)
    derived = rows.with_columns(model.features(rows, related=SHOP))
    assert loaded.predict_proba(derived) == pytest.approx(expected)
    shares = loaded.explain(rows, related=SHOP)
    assert shares.sum_horizontal().to_numpy() == pytest.approx(expected[:, 1], abs=1e-5)
    assert loaded.summary == json.loads(json.dumps(model.summary))
    assert b"Tester" not in (tmp_path / "a.ff").read_bytes()


def test_a_level_that_names_a_person_is_in_no_features_name(tmp_path):
    people = np.resize(["Maria Lopez", "John Smith", "Wei Chen"], len(SHOP["orders"]))
    orders = SHOP["orders"].select("buyer", "ordered_at", salesperson=people)
    buyers(CUSTOMERS, {"orders": orders}).save(tmp_path / "a.ff")
    held = (tmp_path / "a.ff").read_bytes().lower()
    assert b"last orders.salesperson" in held and b"lopez" not in held


def test_check_passes_the_next_month_and_sees_a_change_of_unit():
    related = {"orders": SHOP["orders"].select("buyer", "ordered_at", "total")}
    model = buyers(CUSTOMERS, related, "orders.total", families="trees")
    assert model.check(CUSTOMERS, related=related)["drifted"] == []
    cents = {"orders": related["orders"].with_columns(pl.col("total") * 100)}
    with warnings.catch_warnings(action="ignore"):
        assert "orders.total" in model.check(CUSTOMERS, related=cents)["drifted"][0]


def test_a_refit_learns_from_the_later_events_and_can_be_compared(model):
    new = model.refit(CUSTOMERS, related=WHOLE)
    assert new.summary["trained_through"] > "2024-09-20" > model.summary["trained_through"]
    previous = new.summary["previous"]
    assert previous["rows"] > 150 and abs(previous["difference"]["value"]) < 0.1
    with pytest.raises(ff.InputError, match="rows were trained on"):
        ff.compare(new, model, CUSTOMERS, related=WHOLE)
    with pytest.raises(ff.InputError, match="Give the new ones, as related"):
        model.refit(CUSTOMERS)


def test_the_server_derives_each_requests_features(model):
    answerer, rows = ModelAnswerer(model, SHOP), CUSTOMERS[:3]
    assert {one.name for one in answerer.input_columns} == set(rows.columns)
    reply = json.loads(answerer(json.dumps({"rows": rows.to_dicts()}, default=str).encode()))
    expected = model.predict_proba(rows, related=SHOP)[:, 1]
    assert [row["p_True"] for row in reply["rows"]] == pytest.approx(expected)
    with pytest.raises(ff.InputError, match="needs the related tables"):
        ModelAnswerer(model)


def test_own_labels_are_each_as_of_their_own_time():
    rows, related = labelled(CUSTOMERS, SHOP["orders"]), {"orders": SHOP["orders"]}
    options = QUICK | {"related": related, "families": "trees"}
    model = ff.fit(
        rows[:150], "regular", test=rows[150:], monotonic={"number of orders": 1}, **options
    )
    assert model.summary["split"] == {"time": "applied_at", "group": None, "guessed": True}
    assert model.summary["test"]["scores"]["auc"]["value"] > 0.97 and "leak" in codes(model)
    counts = model.features(rows, related=related)["number of orders"]
    assert (counts > 3).equals(rows["regular"])
    now = model.features(rows.select("customer_id"), related=related)
    assert now["number of orders"].sum() == len(SHOP["orders"])
    with pytest.raises(ff.InputError, match="as of its own applied_at"):
        model.predict(rows, related=related, at=NOW)
    with pytest.raises(ff.InputError, match="no column 'applied_at'"):
        model.evaluate(rows.drop("applied_at"), related=related)


def test_a_journal_resumes_and_quantiles_are_of_the_made_target(tmp_path):
    given = CUSTOMERS, {"orders": SHOP["orders"]}, "orders.total"
    options = {"journal": tmp_path / "a.journal", "quantiles": [0.1, 0.9], "max_rows": 900}
    buyers(*given, **options)
    model = buyers(*given, **options, trials=2)
    assert model.summary["resumed_trials"] == 1 and model.summary["task"] == "regression"
    assert model.predict_quantiles(CUSTOMERS, related=given[1]).shape == (len(CUSTOMERS), 2)


def test_a_journal_keeps_its_features_when_a_later_release_would_choose_others(
    tmp_path, monkeypatch
):
    given, options = (CUSTOMERS, {"orders": SHOP["orders"]}), {"journal": tmp_path / "a.journal"}
    first = buyers(*given, **options).features(CUSTOMERS, related=given[1])
    monkeypatch.setattr(planning, "MAX_FEATURES", 3)
    model = buyers(*given, **options, trials=2)
    assert model.summary["resumed_trials"] == 1
    assert model.features(CUSTOMERS, related=given[1]).equals(first) and first.width > 9
    with pytest.raises(ff.InputError, match="from another search"):
        buyers(CUSTOMERS, {"orders": SHOP["orders"].drop("total")}, **options)


def test_the_command_goes_from_a_folder_to_a_list_with_reasons(run, tmp_path):
    (tmp_path / "shop").mkdir()
    for name, table in {"customers": CUSTOMERS, "<b>orders": SHOP["orders"]}.items():
        table.write_csv(tmp_path / f"shop/{name}.csv")
    given = "shop/customers.csv", "--related", "shop"
    quick = "--trials", 1, "--families", "linear", "--report", "a.html"
    code, out, _ = run("fit", *given, "--target", "<b>orders", "--within", "30d", *quick)
    assert code == 0 and "whether <b>orders has a row in the next 30 days" in out
    assert "<b>orders.buyer" in out and "ordered_at" in out and "--related shop --out" in out
    page = (tmp_path / "a.html").read_text()
    assert all(title in page for title in ("their links", "The cut-offs", "each table adds"))
    assert "<b>orders" not in page and "--related shop --within 30d" in page

    out = run(
        "predict", "customers.ff", *given, "--top", 5, "--reasons", 2, "--keep", "customer_id"
    )[1]
    top, model = pl.read_csv(io.StringIO(out)), ff.load("customers.ff")
    chances = model.predict_proba(CUSTOMERS, related="shop")[:, 1]
    assert top["customer_id"].to_list() == (np.argsort(-chances)[:5] + 1).tolist()
    assert top["reason_1"].str.contains("orders").to_list() == [True] * 5
    named = "--related", "<b>orders=shop/<b>orders.csv"
    out = run(
        "features", "customers.ff", given[0], *named, "--at", "2024-06-01", "--keep", "region"
    )[1]
    assert pl.read_csv(io.StringIO(out)).columns[:2] == ["region", "days since signed_up"]
    code, _, error = run(
        "predict", "customers.ff", *given, "--out", "shop/<b>orders.csv", "--force"
    )
    assert code == 2 and "uses that file" in error
    assert run("explore", *given, "--target", "<b>orders", "--within", "30d")[0] == 0


def test_a_pandas_table_may_have_a_made_target_or_a_sampled_categorical_one():
    related = {"orders": SHOP["orders"].select("buyer", "ordered_at").to_pandas()}
    model = buyers(CUSTOMERS.to_pandas(), related, aggregate="count", max_rows=500)
    assert model.summary["task"] == "regression"
    rows = labelled(CUSTOMERS, SHOP["orders"]).to_pandas().astype({"regular": "category"})
    model = ff.fit(rows, "regular", related=related, max_rows=150, **QUICK)
    assert model.summary["test"]["scores"]["auc"]["value"] > 0.9
