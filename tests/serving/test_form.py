"""The form's fields, and its answers in words."""

import html
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from lifetimes import customers
from shop import stores
from shops import shop

import fivefold as ff
from fivefold.report.value_formats import format_in_unit
from fivefold.serving.model_file import ServedModel

QUICK = {"families": "linear", "trials": 1, "folds": 2}
rng = np.random.default_rng(0)
MINUTES, WAITS, MASSES = (
    rng.integers(420, 1260, 400),
    rng.integers(5, 200, 400),
    rng.uniform(1, 9, 400),
)
FARES = pl.DataFrame(
    {
        "PID": rng.choice(10**8, 400, replace=False) // 1000 * 1000 % 300_000,
        **{f"noise{k}": rng.normal(size=400) for k in range(8)},
        "start": [f"{m // 60:02}:{m % 60:02}" for m in MINUTES],
        "wait": [f"{m // 60}h {m % 60}m" for m in WAITS],
        "mass": [f"{mass:.1f} kg" for mass in MASSES],
        "tenure": (TENURE := rng.integers(0, 73, 400)),
        "tip": rng.exponential(3, 400).round(2) * (rng.random(400) < 0.5),
        "day": np.datetime64("2024-01-01") + rng.integers(0, 3, 400),
        "fare": [
            f"${x:.2f}"
            for x in MINUTES / 30 + 3 * MASSES + WAITS / 10 + TENURE + rng.normal(0, 2, 400)
        ],
    }
)


def form_of(model):
    return ServedModel.from_model("", model, None, None).form


def reply(form, **cells):
    """For the example row, with these cells changed: its text, and what is said at each field."""
    row = {one.input_column.name: one.example or None for one in form.fields} | cells
    page = form.html_reply(json.dumps({"rows": [row]}).encode())
    notes = re.findall(r'<p data-field="(\d+)"[^>]*>(.*?)</p>', page)
    text = html.unescape(re.sub(r"\s*(<[^>]*>\s*)+", " ", page)).strip()
    return text, {form.fields[int(j)].input_column.name: html.unescape(said) for j, said in notes}


@pytest.fixture(scope="module")
def fares():
    return form_of(
        ff.fit(FARES, "fare", quantiles=[0.1, 0.9], kinds={"PID": "number"}, group=False, **QUICK)
    )


def test_the_fields_that_matter_come_first_with_their_usual_range(fares):
    names, hints = zip(*((one.input_column.name, one.hint) for one in fares.fields), strict=True)
    assert (
        names[0] == "tenure" and {*names[1:4]} == {"start", "wait", "mass"} and names[-1] == "PID"
    )
    assert sum(one.initially_visible for one in fares.fields) == 8
    hints = dict(zip(names, hints, strict=True))
    ends = map(int, re.fullmatch(r"Usually (\d+) to (\d+)", hints["tenure"]).groups())
    assert list(ends) == pytest.approx(np.quantile(TENURE, [0.05, 0.95]), abs=2)
    assert re.fullmatch(r"Usually 0[78]:\d\d to 20:\d\d", hints["start"])
    assert re.fullmatch(r"Usually \d+m.* to 3h\s\d+m", hints["wait"])
    assert hints["tip"].startswith("Usually 0 to") and hints["mass"].endswith("kg")


def test_the_example_can_be_read_and_is_no_training_row(fares):
    text, notes = reply(fares)
    assert not notes and text.startswith("fare $")
    example = {one.input_column.name: one.example for one in fares.fields}
    assert example["tenure"].isdecimal() and float(example["noise0"]) not in FARES["noise0"].round(
        3
    )


def test_a_number_has_its_unit_a_range_and_its_quantiles_in_words(fares):
    model, text = fares.answerer.model, reply(fares)[0]
    row = {one.input_column.name: one.example for one in fares.fields}
    numbers = (
        *model.predict(row),
        *model.predict_interval(row, 0.8)[0],
        *model.predict_quantiles(row)[0],
    )
    said = [format_in_unit(model._pipeline.layout.readers["fare"], "fare", one) for one in numbers]
    assert text.startswith(
        (
            "fare {} likely {} to {} 10% of such rows are under {} 90% of such rows are under {}"
        ).format(*said)
    )


def test_what_is_wrong_with_a_cell_is_said_at_its_field(fares):
    text, notes = reply(fares, tenure="24 months")
    assert notes["tenure"].startswith("“24 months” cannot be read as a number") and "$" not in text
    text, notes = reply(fares, tenure="−5")
    assert notes["tenure"].startswith("Lower than any") and text.index("less sure") < text.index(
        "$"
    )
    text, notes = reply(fares, tenure=None)
    assert notes == {"tenure": "Empty, so taken as unknown."} and "likely $" in text
    assert "% signs" in reply(fares, tenure="12%")[1]["tenure"]


def test_of_many_classes_only_the_likeliest_few_are_listed():
    x = rng.uniform(0, 26, 800)
    table = pl.DataFrame({"x": x + rng.normal(0, 2, 800), "letter": [chr(65 + int(k)) for k in x]})
    text = reply(form_of(model := ff.fit(table, "letter", **QUICK)), x="13")[0]
    listed = re.findall(r"([A-Z]) ([\d.]+)%(?! likely)", text)
    likeliest = np.array(model.classes)[np.argsort(-model.predict_proba({"x": 13})[0])[:4]]
    assert [label for label, _ in listed] == likeliest.tolist() and "p_" not in text


def test_several_targets_times_to_events_and_forecasts_have_their_own_words():
    assert reply(form_of(ff.fit(FARES, ["fare", "mass"], **QUICK)))[0].count("likely") == 2
    lives = form_of(ff.fit(customers()[0], "tenure", event="churned", **QUICK))
    assert re.search(r"expected, counting up to .* Lasts past \d+ [\d.]+%", reply(lives)[0])
    forecaster, _, later = stores()
    row = {name: str(cell) for name, cell in later.iloc[0].items()}
    assert row["when"][:10] in (text := reply(form_of(forecaster), **row)[0]) and "likely" in text


def test_a_key_with_no_related_rows_gets_a_remark():
    people, tables = shop()
    related = {"orders": tables["orders"]}
    model = ff.fit(people, "orders", related=related, within="30d", **QUICK)
    form = ServedModel.from_model("", model, related, None).form
    busiest = str(tables["orders"]["buyer"][-1])
    assert "customer_id" not in reply(form, customer_id=busiest)[1]
    assert "have nothing for this value" in reply(form, customer_id="9999")[1]["customer_id"]


def test_a_series_must_be_named_and_a_new_one_gets_a_warning():
    forecaster, _, later = stores()
    form, row = form_of(forecaster), {name: str(cell) for name, cell in later.iloc[0].items()}
    assert [one.input_column.name for one in form.fields if one.required] == [
        "store",
        "item",
        "when",
    ]
    assert "has not seen this series" not in reply(form, **row)[0]
    assert "has not seen this series" in reply(form, **row | {"item": "7"})[0]


@pytest.mark.parametrize("file", ["version_1/linear", "version_1/blend", "version_3/people"])
def test_a_stored_model_answers_for_its_example_with_no_doubt_of_an_empty_field(file):
    model = ff.load(Path(__file__).parents[1] / "formats" / f"{file}.ff")
    assert "likely" in (text := reply(form_of(model))[0]) and "less sure" not in text


def test_an_answer_that_is_not_the_likeliest_says_why():
    table = pl.DataFrame({"x": (x := np.arange(400) % 7), "y": x + MASSES > 8})
    model = ff.fit(table, "y", **QUICK)
    for model.threshold, is_explained in ((0.5, False), (0.001, True)):
        text, _ = reply(form_of(model), x="2")
        assert ("chosen by the model's threshold or costs" in text) == is_explained
