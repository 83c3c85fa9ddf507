"""A forecaster behind the server."""

import json

import pytest
from shop import stores

import fivefold as ff
from fivefold.serving.forecasts import ForecastAnswerer


def ask(forecaster, **request):
    return json.loads(ForecastAnswerer(forecaster)(json.dumps(request).encode()))["rows"]


def as_sent(frame):
    return json.loads(json.dumps(frame.to_dicts(), default=str))


@pytest.fixture(scope="module")
def made():
    return stores(families="linear")


def test_each_row_gets_its_own_forecast_whatever_comes_with_it(made):
    forecaster, _, later = made
    rows, expected = later.to_dict("records"), as_sent(forecaster.predict(later))
    assert ask(forecaster, rows=rows) == expected
    assert ask(forecaster, rows=[rows[7], rows[2]]) == list(map(pytest.approx, expected[7::-5]))


def test_a_request_may_bring_a_newer_history_and_a_level(made):
    forecaster, past, later = made
    past = past.assign(y=2 * past.y)
    answers = ask(
        forecaster, rows=later.to_dict("records"), history=past.to_dict("records"), level=0.5
    )
    assert answers == as_sent(forecaster.predict(later, past, 0.5))


def test_without_known_columns_a_name_asks_for_its_horizon_and_no_rows_for_all():
    forecaster, _, _ = stores(known=None, totals=True)
    expected = as_sent(forecaster.predict())
    assert ask(forecaster, rows=[]) == expected
    assert ask(forecaster, rows=[{"store": None, "item": None}]) == expected[-3:]


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        ({"when": "2024-03-20"}, {}, "outside the horizon, which is 2024-03-11 to 2024-03-13"),
        ({"store": None}, {}, "Row 1 names no known series"),
        ({"offer": [1]}, {}, "holds a list"),
        ({}, {"history": "sales.csv"}, 'no list named "history"'),
        ({}, {"level": "high"}, "level must be"),
        ({}, {"horizon": 3}, "takes only"),
    ],
)
def test_what_is_wrong_with_a_request_is_named(made, change, more, message):
    with pytest.raises(ff.InputError, match=message):
        ask(made[0], rows=[made[2].to_dict("records")[0] | change], **more)
