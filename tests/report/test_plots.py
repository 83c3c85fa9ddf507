from io import BytesIO

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

import fivefold as ff
from fivefold.report import plots
from fivefold.report.style import format_number, format_percent, truncate

RNG = np.random.default_rng(0)
CHANCE = RNG.random(300).round(2) * 0.98 + 0.0013
TRUTH = RNG.random(300) < CHANCE
WEIGHTS = RNG.random(300)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_roc_is_scikit_learns(ax):
    assert plots.roc(TRUTH, CHANCE, ax, sample_weight=WEIGHTS) is ax
    expected = oracle.roc_curve(TRUTH, CHANCE, sample_weight=WEIGHTS, drop_intermediate=False)
    assert_allclose(ax.lines[-1].get_data(), expected[:2])


def test_the_area_under_precision_recall_is_the_average_precision(ax):
    recall, precision = plots.precision_recall(TRUTH, CHANCE, ax).lines[-1].get_data()
    area = np.diff(recall) @ precision[1:]
    assert area == pytest.approx(oracle.average_precision_score(TRUTH, CHANCE))


def test_calibration_is_scikit_learns(ax):
    said, seen = plots.calibration(TRUTH, CHANCE, ax).collections[0].get_offsets().T
    assert_allclose((seen, said), calibration_curve(TRUTH, CHANCE, n_bins=10))


def test_scores_by_threshold_are_those_of_calls_at_it(ax):
    lines = plots.scores_by_threshold(TRUTH, CHANCE, ax).lines
    calls = lines[0].get_xdata()[40] <= CHANCE
    expected = oracle.precision_recall_fscore_support(TRUTH, calls, average="binary")[:3]
    assert_allclose([line.get_ydata()[40] for line in lines], expected)


def test_scores_by_class_put_the_worst_first(ax):
    plots.scores_by_class(list("aabbcc"), list("aabccc"), ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b", "c", "a"]
    assert_allclose(ax.lines[2].get_xdata(), [2 / 3, 0.8, 1])


def test_the_confusion_matrix_has_actual_down_and_names_as_typed(ax):
    plots.confusion_matrix(["$x^$"] * 3 + ["b"], ["$x^$", "b", "b", "b"], ax)
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0, 0): "1", (1, 0): "2", (0, 1): "0", (1, 1): "1"}
    ax.figure.savefig(BytesIO())  # would fail if the name were read as mathematics


def test_residuals_are_actual_minus_predicted(ax):
    assert_allclose(plots.residuals([5, 1], [3, 2], ax).lines[-1].get_data(), [[3, 2], [2, -1]])


def test_the_regions_of_a_boundary_hold_the_rows_given_their_class(ax):
    X = RNG.normal(size=(60, 2))
    y, frame = np.where(X[:, 0] > X[:, 1], "up", "down"), pl.DataFrame(X, ["$x^$", "b"])
    learner = LogisticRegression().fit(frame, y)
    region = plots.decision_boundary(learner, frame, y, ax).collections[0].get_paths()[0]
    clear = np.abs(learner.decision_function(frame)) > 0.2
    assert (region.contains_points(X) == (learner.predict(frame) == "down"))[clear].all()
    assert ax.get_xlabel() == "$x^$"


@pytest.mark.parametrize(
    ("plot", "arguments", "cause"),
    [
        (plots.roc, ([0, 1, 2], [0.1, 0.2, 0.3]), "two classes"),
        (plots.residuals, ([1, 2], [1]), "one value a row"),
        (plots.decision_boundary, (None, np.zeros((2, 3)), [0, 1]), "two columns"),
    ],
)
def test_bad_input_is_named(plot, arguments, cause, ax):
    with pytest.raises(ff.InputError, match=cause):
        plot(*arguments, ax)


def test_numbers_and_names_are_written_for_people():
    values = [1234567.8, 12.345, 0.5, -0.00123456, None, np.nan]
    assert [*map(format_number, values)] == [
        "1,234,568",
        "12.35",
        "0.500",
        "−0.00123",
        *["undefined"] * 2,
    ]
    assert [format_number(0.9997), format_number(414_600_125)] == ["0.9997", "414.6M"]
    assert [*map(format_percent, [0, 0.0001, 0.5, 0.987, 1])] == [
        "0%",
        "<0.1%",
        "50%",
        "98.7%",
        "100%",
    ]
    assert [truncate("abcdef", 4), truncate("日本語です", 6), truncate("a\nb")] == [
        "abc…",
        "日本…",
        "a\\nb",
    ]


def test_the_two_curves_draw_the_mean_over_folds(ax):
    X, learner = CHANCE[:, None], ff.KNNClassifier(3)
    curve = ff.learning_curve(learner, X, TRUTH, sizes=[20, 100], metric="accuracy")
    assert_allclose(
        plots.learning_curve(curve, ax).lines[1].get_data(), [[20, 100], curve.held.mean(1)]
    )
    ax.clear()
    curve = ff.validation_curve(learner, X, TRUTH, "weights", ["uniform", "distance"])
    assert_allclose(plots.validation_curve(curve, ax).lines[0].get_ydata(), curve.train.mean(1))
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["uniform", "distance"]
