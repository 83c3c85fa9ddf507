import itertools
from dataclasses import replace

import numpy as np
import pytest
from frames import codes, mixed
from internals import problem_of
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fivefold as ff
from fivefold.budget import Budget
from fivefold.fitting import target_finishing
from fivefold.fitting.search_driver import evaluator_for_each_target
from fivefold.runtime.links import ClassLink
from fivefold.scoring.scorer import Scorer
from fivefold.targets import Targets
from fivefold.tasks import Regression
from fivefold.tasks.classes.calibration import calibrate_class_link
from fivefold.tuning import search
from fivefold.tuning.ensemble import greedy_blend_weights
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.first_trials import OPENING_FAMILY_AND_INDEX_PAIRS
from fivefold.tuning.outcome import Outcome, TrialPlan
from fivefold.tuning.plateau import Plateau
from fivefold.tuning.schedule import Schedule


def evaluator_of(frame, *families):
    return evaluator_for_each_target(
        problem_of(frame), {n: FAMILIES[n] for n in families} or FAMILIES, 0
    )[0]


def first_plan(evaluator, family):
    return TrialPlan(
        0,
        family,
        FAMILIES[family].portfolio(evaluator.stats)[0],
        1.0,
        evaluator.stats.max_train_rows,
        1.0,
    )


class AfterChecks(Budget):
    """Passes once it has been looked at so many times."""

    def __init__(self, checks):
        super().__init__()
        self.looks, self.checks = itertools.count(), checks

    def seconds_left(self):
        return self.checks - next(self.looks)


def test_a_trial_cut_short_is_scored_on_every_fold_or_not_at_all():
    evaluator = evaluator_of(mixed("regression"))
    whole = evaluator.run(first_plan(evaluator, "trees"), Budget()).result
    cut = evaluator.run(first_plan(evaluator, "trees"), AfterChecks(400)).result
    assert 0 < len(cut.scores) < len(whole.scores)
    assert cut.scores == whole.scores[: len(cut.scores)]
    assert evaluator.run(first_plan(evaluator, "knn"), AfterChecks(3)).result is None


def test_a_hopeless_trial_is_dropped():
    evaluator = evaluator_of(mixed("regression"))
    plan = first_plan(evaluator, "knn")
    assert evaluator.run(replace(plan, bar=100), Budget()).result is not None
    assert evaluator.run(replace(plan, bar=0.01), Budget()).result is None


def test_a_poor_budget_buys_a_sample_which_grows_when_it_can():
    evaluator = evaluator_of(mixed("regression", 8000), "trees")
    schedule = Schedule(evaluator, Budget(trials=2))
    probe = schedule.propose(0, [], 0.1, 0.1)
    assert probe.rows < evaluator.stats.max_train_rows
    schedule.update_outcomes([evaluator.run(probe, Budget())])
    grown = schedule.propose(1, [probe], 100, 100)
    assert (grown.settings, grown.rows) == (probe.settings, evaluator.stats.max_train_rows)


def test_a_slow_machine_and_a_lost_trial_each_shrink_the_next():
    evaluator = evaluator_of(mixed("regression", 8000), "trees")
    usual = Schedule(evaluator, Budget()).propose(1, [], 1, 1)
    assert (
        Schedule(evaluator, Budget(machine_slowness=3)).propose(1, [], 1, 1).cost < usual.cost / 2
    )
    schedule = Schedule(evaluator, Budget())
    schedule.timed_out_outcomes.append(Outcome(usual, 2 * usual.cost, None, "", cut_short=True))
    assert schedule.propose(1, [], 1, 1).cost < usual.cost / 2
    assert Schedule(evaluator, Budget(trials=2, machine_slowness=3)).propose(1, [], 1, 1) == usual


def test_a_second_core_is_used_while_there_is_no_model_however_small_the_shares():
    evaluator = evaluator_of(mixed())
    schedule = Schedule(evaluator, Budget())
    first = schedule.propose(0, [], 1e-3, 5)
    assert schedule.propose(1, [first], 1e-3, 5).family != first.family
    schedule.update_outcomes([evaluator.run(first, Budget())])
    assert schedule.propose(1, [first], 1e-3, 5) is None


def test_a_failing_trial_is_reported_and_skipped(monkeypatch):
    ff.fit(mixed(), "y", trials=1)
    monkeypatch.setattr(FAMILIES["knn"], "recipe", lambda *_: 1 / 0)
    model = ff.fit(mixed(), "y", trials=2, families="linear,knn")
    assert codes(model) == {"trial_failed"}
    assert [row["family"] for row in model.summary["leaderboard"]] == ["linear"]


@pytest.mark.parametrize("limit", [{"trials": 2}, {"budget": 30}])
def test_when_every_trial_fails_that_is_named_and_not_the_budget(limit, monkeypatch, tmp_path):
    monkeypatch.setattr(FAMILIES["knn"], "recipe", lambda *_: 1 / 0)
    model = ff.fit(mixed(), "y", families="knn", **limit)
    assert (model.summary["winner"], codes(model)) == (None, {"trial_failed", "all_failed"})
    model.report(tmp_path / "report.html")
    assert "Nothing was learned" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_ctrl_c_keeps_the_best_so_far_and_a_second_stops_at_once(monkeypatch):
    collect = search.Search._collect_finished

    def pressing(times):
        presses = [KeyboardInterrupt] * times

        def interrupted(self, seconds):
            if presses and self.outcomes and self._running_plans:
                raise presses.pop()
            return collect(self, seconds)

        monkeypatch.setattr(search.Search, "_collect_finished", interrupted)

    pressing(1)
    model = ff.fit(mixed(), "y", budget=1000)
    assert codes(model) == {"interrupted"}
    assert model.summary["estimate"]["value"] > 0.9
    pressing(2)
    with pytest.raises(KeyboardInterrupt):
        ff.fit(mixed(), "y", budget=1000)


def test_greedy_selection_finds_a_known_mixture():
    parts = np.random.default_rng(0).standard_normal((4, 500))
    scorer = Scorer(Regression(), ff.metrics.rmse, Targets(0.75 * parts[0] + 0.25 * parts[2]))
    assert_allclose(greedy_blend_weights(scorer, parts), [0.75, 0, 0.25, 0])


def test_calibration_is_a_logistic_regression_on_the_scores():
    rng, prior = np.random.default_rng(0), np.log(0.2 / 0.8)
    scores = 3 * rng.standard_normal(8000)
    y = (rng.random(8000) < expit(0.5 * scores + 0.7 * prior)) * 1
    link = calibrate_class_link(ClassLink("logits", np.array([0.8, 0.2])), scores, Targets(y))
    oracle = LogisticRegression(C=1e6).fit(scores[:, None], y)
    expected = [oracle.coef_[0, 0], oracle.intercept_[0] / prior]
    assert_allclose([link.slope, link.intercept], expected, atol=0.01)


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize("loss", [ff.losses.Squared(), ff.losses.Poisson()])
def test_a_link_undoes_its_target(loss, logged):
    y = np.array([0.0, 1, 5, 300])
    link = Regression().make_link(Targets(y), loss, "logits", logged)
    assert_allclose(link(link.transform_target(y)), y, atol=1e-9)


def test_a_fit_that_is_already_late_spends_no_time_on_evidence(monkeypatch):
    def late(self, *arguments):
        self.budget.stopwatch.add_seconds(2000)

    monkeypatch.setattr(search.Search, "run", late)
    deadlines, gather = [], target_finishing.gather_evidence
    monkeypatch.setattr(
        target_finishing,
        "gather_evidence",
        lambda study, end: deadlines.append(end) or gather(study, end),
    )
    ff.fit(mixed(), "y", budget=1000)
    assert deadlines[0].seconds_left() < 0


def test_neighbours_fit_the_smallest_of_the_folds_that_look_forward():
    model = ff.fit(mixed("regression", 180), "y", time="due", families="knn", trials=1)
    assert "trial_failed" not in codes(model)


def test_a_plateau_needs_many_quiet_trials_and_as_long_again():
    plateau = Plateau(row_count=10_000)
    assert not plateau.update_and_check_if_reached(1.0, trials=5, seconds=10)
    assert not plateau.update_and_check_if_reached(0.9999, trials=34, seconds=100)
    assert not plateau.update_and_check_if_reached(0.9999, trials=40, seconds=19)
    assert plateau.update_and_check_if_reached(0.9999, trials=40, seconds=21)
    assert not plateau.update_and_check_if_reached(0.99, trials=41, seconds=22)


def test_the_default_families_begin_in_the_learned_order_and_chosen_ones_each_get_a_turn():
    def proposed(*families):
        schedule, plans = Schedule(evaluator_of(mixed(), *families), Budget(trials=9)), []
        for number in range(len(families)):
            plans.append(schedule.propose(number, plans, 100, 100))
        stats = schedule.evaluator.stats
        return [(p.family, FAMILIES[p.family].portfolio(stats).index(p.settings)) for p in plans]

    default = [name for name, family in FAMILIES.items() if family.by_default]
    assert proposed(*default) == [("linear", 0), *OPENING_FAMILY_AND_INDEX_PAIRS][: len(default)]
    assert sorted(proposed("knn", "mlp", "trees")) == [("knn", 0), ("mlp", 0), ("trees", 0)]
