import re
import shlex
from dataclasses import replace
from html import unescape
from types import SimpleNamespace

import matplotlib
import numpy as np
import polars as pl
import pytest
from diagnosis.studies import study_of
from internals import sections_of, task_of
from report import awkward
from sklearn.linear_model import LogisticRegression

import fivefold as ff
from fivefold.report import model_page, notebook_html
from fivefold.report.wording import command_to_repeat_fit
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks.classes.performance import class_performance
from fivefold.tasks.classes.report_sections import ClassSections

BOTH = [
    "Learning curve",
    "Permutation importance",
    "The search over time",
    "The score against strength",
]
CLASSES = ["Confusion matrix", "ROC curve", "Precision-recall curve", "Calibration"]
FIGURES = {
    "binary": [*CLASSES, "Precision, recall and F1 by threshold"],
    "multiclass": [*CLASSES, "Precision, recall and F1 by class"],
    "regression": ["Predicted against actual", "Residuals", "Interval coverage"],
    "text": [f"The most important words in {awkward.SCRIPT}"],
}


def page_of(model):
    return model_page(sections_of(model))


def titles(page):
    return {unescape(title) for title in re.findall(r"<figcaption><b>(.*?)\.</b>", page)}


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_each_task_gets_its_figures_and_nothing_from_outside(kind):
    page = awkward.page(kind)
    assert titles(page) >= {*BOTH, *FIGURES[kind]}
    assert "<script" not in page and "://" not in page


def test_a_loaded_model_draws_the_same_page_whatever_the_users_style(tmp_path):
    model = awkward.model("text")
    model.save(tmp_path / "model.ff")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        ff.load(tmp_path / "model.ff").report(tmp_path / "page.html")
        assert matplotlib.rcParams["font.size"] == 30
    assert (tmp_path / "page.html").read_text("utf-8") == awkward.page("text")


def test_the_positive_class_keeps_its_name_when_it_sorts_first():
    table = awkward.table("binary")
    model = ff.fit(table, "y", positive=awkward.MATHS, families="linear", trials=1, time=False)
    wrong = re.findall(r'<td class="whole">(\d+)</td><td class="">(.*?)</td>', page_of(model))
    assert wrong and all(table["y"][int(row)] == unescape(actual) for row, actual in wrong)


def test_a_constant_guess_with_no_test_has_a_page():
    page = page_of(ff.fit(awkward.table("regression"), "y", budget=1e-6, test_size=0, time=False))
    assert "a constant guess" in page and "No rows were set aside" in page
    assert titles(page) == set(FIGURES["regression"])


def test_what_time_left_out_is_said():
    model = awkward.model("binary")
    page = model_page(sections_of(model, curve=(), left_out=("curve",)))
    assert re.search(r"Left out for lack of time:\s+the learning curve\.", page)
    assert "Learning curve" not in titles(page)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_learning_curve_on_a_log_scale_draws_without_a_warning():
    model = awkward.model("binary")
    curve = tuple(
        replace(model._single_target().evidence.value.curve[0], rows=rows)
        for rows in (20, 400, 8000)
    )
    assert "Learning curve" in titles(model_page(sections_of(model, curve=curve)))


def test_hundreds_of_classes_and_many_rows_make_a_small_page():
    rng, model = np.random.default_rng(0), awkward.model("multiclass")
    y, chances = rng.integers(300, size=20_000), rng.random((20_000, 300), np.float32) / 150
    study = replace(
        study_of(LogisticRegression(), rng.random((50, 1)), np.arange(50) % 2),
        evaluation_predictions=HeldOutPredictions(
            task_of(range(300)), Targets(y), chances, np.arange(len(y))
        ),
        evaluation_row_positions=np.arange(len(y)),
    )
    summary = replace(model._single_target().summary, classes=[f"class {k}" for k in range(300)])
    page = model_page(
        ClassSections(
            summary,
            replace(
                model._single_target().evidence.value,
                performance=class_performance(study.evaluation_predictions),
            ),
            model._pipeline.layout.readers,
        )
    )
    assert "Of 300 classes" in page and len(page.encode()) < 1_000_000


def test_a_tiny_table_with_a_users_own_metric_has_a_page():
    table = pl.DataFrame({"x": np.arange(12.0) ** 2 % 7.5, "y": list("aaaaaaaabbbb")})
    agreement = ff.metrics.Metric(lambda y, called: np.mean(y == called), name="<agreement>")
    page = page_of(ff.fit(table, "y", metric=agreement, families="linear", trials=1))
    assert "Test &lt;agreement&gt;" in page


def test_the_command_to_repeat_spells_each_kind_of_option():
    options = {"target": "a b", "header": False, "drop": ["p", "q"], "kinds": {"zip": "category"}}
    summary = SimpleNamespace(
        table="my table.csv", objects={}, options=options | {"refit_all": True}
    )
    flags = "--no-header --drop p --drop q --kind zip=category --refit-all"
    expected = ["fivefold", "fit", "my table.csv", "--target", "a b", *flags.split()]
    assert shlex.split(command_to_repeat_fit(summary)) == expected
    assert command_to_repeat_fit(awkward.model("binary")._single_target().summary).startswith(
        "ff.fit(table, target='y'"
    )


def test_a_notebook_gets_the_whole_page_in_a_frame():
    page = '<p class="a">&lt;b&gt;</p>'
    assert unescape(re.search(r'srcdoc="([^"]*)"', notebook_html(page))[1]) == page
