"""The additive family: its terms alone must give its predictions."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from frames import codes, mixed
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import fivefold as ff

LINKS = {"identity": np.ravel, "exp": np.exp, "logistic": expit, "softmax": softmax}


def cell_of(row, name):
    """What a spreadsheet would look up."""
    if name.startswith("due["):
        part = name[4:-1]
        return row["due"].isoweekday() if part == "weekday" else getattr(row["due"], part, 0)
    if name == "due":
        return (row["due"].toordinal() - 719_163) * 86_400
    return row[name]


def matching(cells, row, suffix):
    if cells[0][f"column{suffix}"] is None:
        return cells
    value, level = cell_of(row, cells[0][f"column{suffix}"]), f"level{suffix}"
    if value is None or isinstance(value, str):
        listed = [cell for cell in cells if cell[level] == (value or "(missing)")]
        return listed or [cell for cell in cells if cell[level] == "(other)"]
    spans = [cell for cell in cells if cell[level] is None]
    return [cell for cell in spans if cell[f"low{suffix}"] < value <= cell[f"high{suffix}"]]


def by_hand(terms, frame):
    tables = {name: table.to_dicts() for (name,), table in terms.group_by("term")}
    low, high = (
        tables.pop(end, [{"value": default}])[0]["value"]
        for end, default in (("(minimum)", -np.inf), ("(maximum)", np.inf))
    )
    answers = []
    for row in frame.iter_rows(named=True):
        found = [matching(matching(cells, row, ""), row, "_2") for cells in tables.values()]
        total = np.sum([[cell["value"] for cell in cells] for cells in found], axis=0)
        answers.append(LINKS[terms["link"][0]](total))
    return np.clip(answers, low, high)


CASES = {
    "binary": ("binary", {"positive": "no"}, "logistic"),
    "multiclass": ("multiclass", {}, "softmax"),
    "regression": ("regression", {}, "identity"),
    "quantile": ("regression", {"loss": lambda s, y: np.maximum(4 * (y - s), s - y)}, "identity"),
    "gamma": ("regression", {"loss": "gamma"}, "exp"),
    "skewed": ("regression", {}, "exp"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_the_terms_alone_give_the_predictions(case, tmp_path):
    task, options, link = CASES[case]
    frame = mixed(task, 500)
    frame = frame.with_columns((pl.col("y") / 3).exp()) if case == "skewed" else frame
    fitted = ff.fit(frame, "y", families="additive", trials=1, folds=2, threads=1, **options)
    assert "trial_failed" not in codes(fitted)
    fitted.save(tmp_path / "model.ff")
    model, odd = ff.load(tmp_path / "model.ff"), frame[:2].with_columns(a=50.0, till=pl.lit("new"))
    rows = pl.concat([frame[:30], mixed(task, 30, seed=1), odd]).drop("y")
    terms, answers = (
        model.terms,
        model.predict_proba(rows) if model.classes else model.predict(rows),
    )
    assert terms["link"][0] == link
    assert terms["column_2"].count() > 0
    expected = answers[:, [0]] if task == "binary" else answers.reshape(len(rows), -1)
    assert_allclose(by_hand(terms, rows), expected, rtol=1e-9)
    if case in ("multiclass", "gamma"):
        model.export(tmp_path / "model.onnx")
        rows = rows.with_columns(pl.col("due").dt.epoch("s").cast(float))
        inputs = {name: rows[name].to_numpy()[:, None] for name in rows.columns}
        exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[-1]
        assert_allclose(exported, answers, rtol=1e-9)


def test_it_finds_curves_and_a_pair_and_the_report_draws_them(tmp_path):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.uniform(-2, 2, (4, 3000))
    kind = rng.choice(["<p>", "q"], 3000)
    y = np.sin(2 * a) + b**2 + np.sign(c) * np.where(kind == "q", 1, -1) + 0.2 * noise
    frame = pl.DataFrame({"a": a, "b": b, "c": c, "kind": kind, "y": y})
    model = ff.fit(frame, "y", families="additive", trials=1, folds=2, threads=1)
    assert model.summary["test"]["scores"]["r2"]["value"] > 0.93
    curve = model.terms.filter(pl.col("term") == "a", pl.col("high").is_finite())
    assert np.abs(curve["value"] - np.sin(2 * curve["high"])).mean() < 0.06
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "The term for a" in page
    assert "The term for c × kind" in page or "The term for kind × c" in page


def test_it_is_searched_only_when_named_and_other_models_have_no_terms():
    model = ff.fit(mixed(), "y", trials=6, folds=2, threads=1)
    assert "additive" not in {row["family"] for row in model.summary["leaderboard"]}
    with pytest.raises(ff.InputError, match="additive"):
        _ = model.terms
