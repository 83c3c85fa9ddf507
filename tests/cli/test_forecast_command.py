import json
from pathlib import Path

import polars as pl
import pytest

ASKED = "--target", "units", "--time", "month", "--horizon", 2, "--series", "shop"
QUICK = "--families", "ets", "--trials", 1, "--threads", 1


@pytest.fixture
def sales(run):
    """Its last two months have a price, and no units yet."""
    rows = [
        f"{shop};{2020 + t // 12}-{t % 12 + 1:02};{t % 5};{100 + t - 9 * (t % 5) if t < 36 else ''}"
        for shop in ("007", "=A1")
        for t in range(38)
    ]
    Path("sales.csv").write_text("\n".join(["shop;month;price;units", *rows]))
    return "sales.csv"


def test_it_writes_saves_and_forecasts_again(run, sales):
    more = "--known", "price", "--out", "next.csv", "--save", "f.ff", "--json"
    code, out, _ = run("forecast", sales, *ASKED, *QUICK, *more)
    assert (code, json.loads(out)["step"]) == (0, "1 month")
    written = pl.read_csv("next.csv")
    assert written["shop"].to_list() == ["007", "007", "'=A1", "'=A1"]
    assert written["month"].to_list() == ["2023-01-01", "2023-02-01"] * 2
    assert written["prediction"].to_list() == pytest.approx([127, 119] * 2, abs=2)
    assert run("forecast", sales, "--load", "f.ff")[:2] == (0, Path("next.csv").read_text())
    assert run("report", "f.ff")[0] == 0 and "seasonal naive" in Path("f.html").read_text()
    code, _, errors = run("predict", "f.ff", sales)
    assert code == 2 and "fivefold forecast TABLE --load f.ff" in errors


def test_without_out_the_output_is_only_csv(run, sales):
    code, out, errors = run("forecast", sales, *ASKED, *QUICK)
    assert (code, out.splitlines()[0]) == (0, "shop,month,prediction,low,high")
    assert "seasonal naive" in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (ASKED[:4], "Give --horizon"),
        ((*ASKED, "--out", "sales.csv"), "uses that file"),
        ((*ASKED, "--load", "f.ff"), "has its own horizon"),
        ((*ASKED, "--horizon", 3, "--known", "price"), "no row for 2 of the steps"),
    ],
)
def test_mistakes_are_refused_before_the_search(run, sales, flags, message, monkeypatch):
    monkeypatch.setattr("fivefold.tuning.search.Search.run", lambda *_, **__: pytest.fail("ran"))
    code, _, errors = run("forecast", sales, *flags)
    assert code == 2 and message in errors


def test_it_explains_and_is_evaluated(run, sales):
    lines = Path(sales).read_text().splitlines()
    Path("old.csv").write_text(
        "\n".join(line for line in lines if ";2022-1" not in line and "2023" not in line)
    )
    more = "--known", "price", "--future", sales, "--explain", "--out", "next.csv", "--save", "f.ff"
    for _ in range(2):  # its own output may be replaced
        code, out, _ = run("forecast", "old.csv", *ASKED, *QUICK, *more)
        assert code == 0 and "aims at the mean" in out
    written = pl.read_csv("next.csv")
    assert written["prediction"].to_list() == pytest.approx(written[:, 5:].sum_horizontal())
    code, out, _ = run("evaluate", "f.ff", sales, "--json")
    assert code == 0 and json.loads(out)["mae"]["value"] < 2
    Path("new.csv").write_text("shop;month;price;units\n007;2022-10;3;999")
    code, out, _ = run("evaluate", "f.ff", "new.csv", "--strict")
    assert code == 1 and "is clearly worse" in out
