import math
from dataclasses import replace

import numpy as np
import pytest
from diagnosis.studies import study_of
from numpy.testing import assert_allclose
from sklearn import metrics as oracle
from sklearn.linear_model import LinearRegression, LogisticRegression

from fivefold import metrics, storage
from fivefold.budget import Budget
from fivefold.diagnosis import gather_evidence
from fivefold.diagnosis.effects import most_important_words
from fivefold.diagnosis.importance import permutation_importance
from fivefold.diagnosis.learning_curve import CurvePoint, curve_training_sizes, last_step_skill_gain
from fivefold.diagnosis.samples import PredictedSample, draw_predicted_sample
from fivefold.kernels.threads import limit_threads
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.tasks.classes.performance import ProbabilityBins

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 4))
Y = 3 * X[:, 2] - X[:, 0] + 0.3 * RNG.normal(size=3000)


@pytest.fixture(scope="module")
def line():
    return study_of(LinearRegression(), X, Y)


def as_bytes(evidence):
    return storage.encode(evidence)


def test_importance_of_a_line_is_twice_the_squared_slope(line):
    importance = gather_evidence(line, Budget()).importance
    assert list(importance)[:2] == ["x2", "x0"]
    assert_allclose([importance[f"x{j}"] for j in range(4)], [2, 0, 18, 0], rtol=0.15, atol=0.02)


def test_importance_is_positive_when_higher_is_better_too(line):
    importance = gather_evidence(replace(line, metric=metrics.r2), Budget()).importance
    assert importance["x2"] == pytest.approx(1.8, rel=0.15)


def test_screening_finds_three_columns_among_six_hundred():
    wide = RNG.normal(size=(300, 600))
    truth = wide[:, [17, 333, 599]] @ [3, 2, 1]
    study = replace(
        study_of(LinearRegression(), wide, truth),
        fold_predict=lambda rows: rows.values[:, [17, 333, 599]] @ [3, 2, 1],
    )
    held = draw_predicted_sample(study, study.fold_held_out_indices, 100, study.fold_predict)
    importance = permutation_importance(study, held, row_budget=8000)
    assert list(importance)[:3] == ["x17", "x333", "x599"]
    assert len(importance) < 60


def test_the_effect_of_a_column_has_its_slope(line):
    effect = gather_evidence(line, Budget()).effects[0]
    assert effect.column == "x2"
    assert_allclose(np.diff(effect.means[:, 0]) / np.diff(effect.values), 3, rtol=0.02)


def test_test_rows_reach_only_the_performance_and_the_segments(line):
    spoiled = replace(
        line,
        evaluation_predictions=replace(
            line.evaluation_predictions, targets=Targets(-line.evaluation_predictions.targets.y)
        ),
    )
    ours, theirs = (gather_evidence(study, Budget()) for study in (line, spoiled))
    assert as_bytes(ours) != as_bytes(theirs)
    theirs = replace(
        theirs, performance=ours.performance, mistakes=ours.mistakes, segments=ours.segments
    )
    assert as_bytes(ours) == as_bytes(theirs)


def test_without_a_deadline_threads_change_nothing(line):
    with limit_threads(1):
        alone = gather_evidence(line, Budget())
    assert as_bytes(alone) == as_bytes(gather_evidence(line, Budget()))


def test_past_the_deadline_there_is_a_verdict_and_the_rest_is_named(line):
    asked = []

    def counted(rows):
        asked.append(len(rows))
        return line.fold_predict(rows)

    evidence = gather_evidence(replace(line, fold_predict=counted), Budget(deadline=0))
    assert sum(asked) == 200
    assert evidence.verdict == "good_fit"
    assert (evidence.importance, evidence.curve, evidence.effects) == ({}, (), ())
    assert set(evidence.left_out) == {"importance", "effects", "segments", "curve"}


def test_a_slow_leader_gets_smaller_refits_or_none(line):
    slow = replace(line, top_member_fit_seconds=10.0)
    assert curve_training_sizes(slow, math.inf) == [1800, 900, 450, 225]
    assert curve_training_sizes(slow, 3.0)[:2] == [1800, 112]
    assert curve_training_sizes(slow, 0.1) == []


def test_a_hurried_curve_does_not_claim_to_be_still_climbing():
    tiny, half, whole = (CurvePoint(rows, 0, 0, rows / 1000) for rows in (10, 400, 800))
    assert last_step_skill_gain((tiny, half, whole)) == 0.4
    assert last_step_skill_gain((tiny, whole)) is None


def test_a_refit_that_fails_loses_only_its_point(line):
    def fussy(size):
        if size < 300:
            raise ValueError("too few rows")
        return line.refit_top_member(size)

    curve = gather_evidence(replace(line, refit_top_member=fussy), Budget()).curve
    assert [point.rows for point in curve] == [450, 900, 1800]


def test_a_metric_that_is_undefined_still_leaves_a_verdict(line):
    undefined = metrics.Metric(lambda y, predictions: math.nan)
    evidence = gather_evidence(replace(line, metric=undefined), Budget())
    assert evidence.verdict == "good_fit"
    assert np.isnan(list(evidence.importance.values())).tolist() == [True] * 4


def test_a_sample_keeps_a_rare_class_and_weights_it_back():
    study = study_of(LogisticRegression(), X, 1 * (Y > 7))
    sample = draw_predicted_sample(study, study.fold_train_indices, 100, study.fold_predict)
    every = study.training_targets.y[study.fold_train_indices]
    assert sample.targets.y.sum() == every.sum() < 50
    assert np.average(sample.targets.y, weights=sample.targets.weights) == pytest.approx(
        every.mean()
    )


def test_a_tally_is_small_and_keeps_the_curves_of_a_rare_class():
    chance = RNG.beta(0.3, 40, size=200_000)
    truth = RNG.random(200_000) < chance
    tally = ProbabilityBins.from_rows(truth, chance, np.ones(200_000))
    assert len(tally.truth) < 800
    for score in (oracle.roc_auc_score, oracle.average_precision_score):
        ours = score(tally.truth, tally.probabilities, sample_weight=tally.weights)
        assert ours == pytest.approx(score(truth, chance), abs=0.002)


def test_the_confusion_matrix_and_the_worst_rows_are_exact():
    study = study_of(LogisticRegression(), X, np.digitize(Y, [-2, 2]))
    seen, y = gather_evidence(study, Budget()).performance, study.evaluation_predictions.targets.y
    called = study.evaluation_predictions.predictions.argmax(axis=1)
    counts = np.zeros((3, 3))
    counts[seen.actual, seen.predicted] = seen.counts
    assert_allclose(counts, oracle.confusion_matrix(y, called))
    given = study.evaluation_predictions.predictions[np.arange(len(y)), y]
    assert (
        gather_evidence(study, Budget()).mistakes.positions.tolist()
        == study.evaluation_row_positions[np.argsort(given)[:10]].tolist()
    )


def test_telling_words_are_those_the_model_reads_and_never_rare_ones():
    vocabulary = ["great", "awful", *(f"filler{i}" for i in range(100))]
    texts = np.array([" ".join(RNG.choice(vocabulary, 8)) for _ in range(400)], object)
    texts[0] += " secret"

    def predict(rows):
        worth = {"great": 2.0, "awful": -1.0, "secret": 50.0}
        return np.array(
            [sum(worth.get(w, 0.0) for w in set(t.split())) for t in rows.text_column(0)]
        )

    rows = Rows((Column("review", "text"),), np.arange(400.0)[:, None], texts)
    words = most_important_words(
        predict, PredictedSample(rows, Targets(np.zeros(400)), predict(rows)), 0
    )
    assert dict(zip(words.words, words.moves, strict=True)) == {"great": 2, "awful": -1}
