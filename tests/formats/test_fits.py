"""What `trials=N` finds on a small table of each task. A change of design must not move it."""

import json
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose

import fivefold as ff

FITS = json.loads((Path(__file__).parent / "fits.json").read_text())
SHOPS = Path(__file__).parent / "version_1" / "shops.csv"


@pytest.mark.parametrize("was", FITS, ids=lambda was: was["options"]["target"])
def test_a_counted_search_finds_what_it_did(was):
    model = ff.fit(SHOPS, kinds={"mass": "category"}, **was["options"])  # as "40 kg" was read then
    rows = pl.read_csv(SHOPS, infer_schema=False)[:6]
    answers = model.predict_proba(rows) if model.classes else model.predict(rows)
    assert_allclose([row["score"] for row in model.summary["leaderboard"]], was["scores"], 1e-9)
    assert_allclose(answers, was["answers"], rtol=1e-9)
    assert model.summary["estimate"] == pytest.approx(was["estimate"], rel=1e-9)
    assert model.summary["importance"] == pytest.approx(was["importance"], rel=1e-9)
    for name, score in (was["test"] or {"scores": {}})["scores"].items():
        assert model.summary["test"]["scores"][name] == pytest.approx(score, rel=1e-9)
