"""A whole new task in this one file, with no edit to the source: grades, which have an order.

Learners see a grade's place on its scale as a number. The answer is the nearest grade.
"""

import io
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff
from fivefold.metrics.metric import BuiltinMetric, mean
from fivefold.report.page import captioned_figure_html, format_html
from fivefold.report.sections import TaskSections
from fivefold.runtime.heads import DEFAULT_THRESHOLD, Head
from fivefold.runtime.links import NumberLink, RangeClip
from fivefold.scoring.ranks import normal_scores
from fivefold.storage import stored
from fivefold.tables import Target
from fivefold.targets import Targets
from fivefold.task import ExtraOutputScores, PseudoRows, Task


def steps_off(y, predictions, weights, classes):
    return mean(np.abs(np.rint(predictions) - y), weights)


@stored("GradeLink", "top")
@dataclass(frozen=True)
class GradeLink:
    """Learners see the scale as −1 to 1."""

    top: float
    learner_output_kind, form = "predictions", "grades"

    def __call__(self, outputs):
        return np.clip((outputs + 1) / 2, 0, 1) * self.top


@stored("GradeHead", "grades")
@dataclass(frozen=True, eq=False)
class GradeHead(Head):
    grades: np.ndarray

    def point_predictions(self, predictions, threshold):
        return self.grades[np.rint(predictions).astype(int)]

    def probability_columns(self, predictions):
        return {"place": predictions}


@stored("GradePerformance", "misses")
@dataclass(frozen=True, eq=False)
class GradePerformance:
    misses: np.ndarray  # how many rows are off by each number of steps

    def without_rows(self):
        return self


class GradeSections(TaskSections):
    possible_prediction_range, class_names, comparison_higher_is_better = (0, np.inf), (), False
    worst_rows_error_heading = segment_error_heading = "Steps off"

    def target_noun_phrase(self):
        return format_html("the grade <b>{}</b>", self.summary.target)

    def prediction_axis_label(self):
        return "place on the scale"

    def sentence_subject(self, k):
        return "The grade"

    def format_prediction(self, value):
        return f"{value:.2f} steps"

    def describe_error(self, error):
        return f"it is {self.format_prediction(error)} off"

    def baseline_comparison(self):
        clause = "it is <b>{}</b> off, and the middle grade <b>{}</b>."
        return self._build_comparison(
            "off", "the middle grade", clause, self._test_and_constant_scores("steps_off")
        )

    def describe_blind_spots(self):
        return ""

    def performance_figures(self):
        return [
            captioned_figure_html(
                "Steps off", "Rows by their miss.", lambda ax: ax.plot(self.performance.misses)
            )
        ]

    def format_actual_predicted_and_error(self, actual, predicted, size):
        scale = self.summary.extras["scale"]
        return scale[int(actual)], scale[round(predicted)], self.format_prediction(size)


@stored("GradesTask", "top")
@dataclass(frozen=True)
class Grades(Task):
    top: int

    name, kind, accepted_options, allows_several_targets = (
        "grades",
        "regression",
        frozenset({"monotonic"}),
        False,
    )
    default_metric = BuiltinMetric(steps_off, higher_is_better=False)
    least_noisy_metric, standard_metrics, out_of_fold_dtype = (
        default_metric,
        (default_metric,),
        float,
    )
    class_count, prediction_shape, default_threshold = 0, (), DEFAULT_THRESHOLD

    @classmethod
    def read_target(cls, table, name, options, reason):
        return Target.for_classification(table, name, cls.name, None, reason)

    @classmethod
    def from_options(cls, target, options):
        return cls(target.class_count - 1)

    def target_values_to_y(self, values, target):
        return values

    def class_labels(self, target):
        return None

    def strata(self, y):
        return y.astype(np.intp)

    def target_notices(self, target, rows, training, design, test):
        return []

    def journal_settings(self, target):
        return {"top": self.top}

    def warmup_task_and_y(self, rows):
        return Grades(2), np.arange(rows) % 3.0

    def default_loss(self, metric):
        return ff.losses.Squared()

    def search_metric(self, metric):
        return ff.metrics.mse

    def to_custom_loss_input(self, predictions):
        return predictions

    def should_try_log_target(self, y, loss):
        return False

    def constant_for_loss(self, targets, loss):
        return np.median(targets.y)

    def make_link(self, targets, loss, form, logged, rescaled=True):
        return GradeLink(self.top) if rescaled else NumberLink()

    def rescale_loss(self, loss, targets):
        return loss

    def learner_targets_and_class_count(self, link, targets):
        scaled = isinstance(link, GradeLink)
        return replace(targets, y=2 * targets.y / self.top - 1) if scaled else targets, 0

    def calibrate_link(self, link, outputs, targets, loss, later):
        return link

    def fit_final_link(self, predictions, targets, training, calibrate):
        return RangeClip(0, self.top)

    def choose_threshold(self, metric, targets, predictions):
        return DEFAULT_THRESHOLD

    def point_predictions(self, predictions, threshold):
        return predictions

    def fit_head(self, target, rows, held, design, seed):
        return GradeHead(target.classes), {"scale": target.classes}

    def estimate_head_seconds(self, rows):
        return 0.0

    def score_extra_outputs(self, head, rows, held, training):
        return ExtraOutputScores()

    def best_constant(self, metric, training):
        return self.constant_for_loss(training, None)

    def perfect_predictions(self, y):
        return y

    def row_errors(self, y, predictions, threshold):
        return np.abs(np.rint(predictions) - y)

    def varies_too_little_to_score(self, metric, y, predictions, threshold):
        return not np.ptp(y)

    def bad_and_perfect_pseudo_rows(self, held):
        one = np.zeros(1, int), np.ones(1)
        lowest = Targets(np.zeros(1))
        return PseudoRows(lowest, np.array([self.top]), *one), PseudoRows(lowest, np.zeros(1), *one)

    def error_tail_heaviness(self, held):
        return 0.0

    def row_influences(self, held, *rivals):
        return []

    def rank_test_y_and_predictions(self, held):
        return normal_scores(held.targets.y), normal_scores(held.predictions)

    def score_notices(self, target, metric, out_of_fold, test):
        return []

    def overfit_y_predictions_and_weights(self, targets, predictions):
        return targets.y[:, None], predictions[:, None], targets.weights

    def mistake_severities_and_values(self, held):
        return (self.row_errors(held.targets.y, held.predictions, DEFAULT_THRESHOLD),) * 2

    def summarise_performance(self, held, rows, head, training):
        return GradePerformance(
            np.bincount(self.mistake_severities_and_values(held)[0].astype(int))
        )

    def audit_row_values(self, held):
        return {"mae": self.row_errors(held.targets.y, held.predictions, held.threshold)}

    def report_sections_class(self):
        return GradeSections


def marks(rows, seed):
    rng = np.random.default_rng(seed)
    hours, sleep = rng.normal(size=(2, rows))
    place = np.digitize(hours + sleep / 2 + rng.normal(0, 0.15, rows), [-1, -0.3, 0.3, 1])
    return pl.DataFrame({"hours": hours, "sleep": sleep, "grade": np.array(list("ABCDE"))[place]})


TABLE, NEW = marks(300, 0), marks(200, 1)
SEARCH = {"task": "grades", "trials": 4, "folds": 2, "families": "linear,trees,knn,mlp"}


@pytest.fixture(scope="module")
def model():
    return ff.fit(TABLE, "grade", **SEARCH)


def test_it_is_searched_and_scored_by_its_own_metric(model):
    summary = model.summary
    assert (summary["task"], summary["scale"], summary["warnings"]) == ("grades", [*"ABCDE"], [])
    assert {row["family"] for row in summary["leaderboard"]} >= {"linear", "trees", "knn", "mlp"}
    said, truth = (np.array(list(map(ord, one))) for one in (model.predict(NEW), NEW["grade"]))
    assert model.evaluate(NEW)["steps_off"]["value"] == pytest.approx(np.abs(said - truth).mean())
    assert np.abs(said - truth).mean() < summary["test"]["constant"]["steps_off"] / 3


def test_it_is_saved_loaded_reported_and_refitted(model, tmp_path):
    model.save(tmp_path / "grades.ff")
    loaded = ff.load(tmp_path / "grades.ff")
    assert loaded.summary == model.summary
    assert_array_equal(loaded.predict(NEW), model.predict(NEW))
    assert loaded.predict({"hours": 3, "sleep": 1}).tolist() == ["E"]
    loaded.report(tmp_path / "grades.html")
    page = (tmp_path / "grades.html").read_text("utf-8")
    assert "predicts the grade <b>grade</b>" in page and "Rows by their miss" in page
    assert "The grade rises with higher <b>hours</b>" in page
    assert loaded.refit(NEW).summary["test"]["scores"]["steps_off"]["value"] < 0.5


def test_the_command_writes_its_answers_and_their_shares(model, run):
    model.save("grades.ff")
    NEW[:5].write_csv("new.csv")
    written = pl.read_csv(io.StringIO(run("predict", "grades.ff", "new.csv", "--explain")[1]))
    assert written["prediction"].to_list() == model.predict(NEW[:5]).tolist()
    assert_allclose(
        written["share_hours", "share_sleep", "base"].sum_horizontal(), written["place"]
    )


def test_what_it_does_not_take_is_refused(model, tmp_path):
    with pytest.raises(ff.InputError, match="costs is for classes, but the task is grades"):
        ff.fit(TABLE, "grade", costs={"A": 1}, **SEARCH)
    with pytest.raises(ff.InputError, match="no ONNX form"):
        model.export(tmp_path / "grades.onnx")


def test_a_task_that_leaves_anything_unsaid_cannot_be_made():
    class Hasty(Task):
        pass

    with pytest.raises(TypeError, match="pseudo_rows"):
        Hasty()
