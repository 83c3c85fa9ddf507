import pickle
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff
from fivefold.hypotheses import MLP, Linear
from fivefold.learners.episodes import EpisodeRunner, EpisodeStep
from fivefold.learners.policy_gradient import lambda_returns
from fivefold.learners.reinforcement import _PolicyEvaluator
from fivefold.optimizers import LBFGS, SGD, Adam, Genetic, GradientDescent, RandomSearch


class Aim(gym.Env):
    """One step, in which the best action is (x, 10 + x), for an observation of 1000 + 100 x."""

    def __init__(self):
        self.observation_space = spaces.Box(900, 1100, (1,))
        self.action_space = spaces.Box(np.float32([-2, 8]), np.float32([2, np.inf]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return np.float32([1000 + 100 * self.x]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.float32([1000]), -abs(action[0] - self.x), True, False, {}


class Echo(gym.Env):
    """States 5 to 7 and actions −1 to 1. Naming the state earns 1. It ends after `length` steps."""

    def __init__(self, length=4):
        self.observation_space = spaces.Discrete(3, start=5)
        self.action_space = spaces.Discrete(3, start=-1)
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.np_random.integers(5, 8), 0
        return self.state, {}

    def step(self, action):
        reward = float(action == self.state - 6)
        self.state, self.time = self.np_random.integers(5, 8), self.time + 1
        return self.state, reward, self.time == self.length, False, {}


def changed(env, **attributes):
    vars(env).update(attributes)
    return env


def mean_return(env, policy, episodes):
    total = 0
    for episode in range(episodes):
        observation, over = env.reset(seed=2**32 + episode)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize("optimizer", [Genetic(), Adam()], ids=["Genetic", "Adam"])
def test_the_defaults_solve_cartpole(optimizer):
    policy = ff.learn_policy("CartPole-v1", optimizer=optimizer)
    assert policy.solved and policy.steps[-1] < 500_000
    assert len(policy.history) == len(policy.steps)
    assert mean_return(gym.make("CartPole-v1"), policy, 100) >= 475


@pytest.mark.parametrize("hypothesis", [None, MLP((16,), "tanh")], ids=["Linear", "MLP"])
@pytest.mark.parametrize(
    "optimizer",
    [Genetic(), RandomSearch(), Adam(), SGD(), GradientDescent()],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_every_pairing_learns_discrete_actions(hypothesis, optimizer):
    policy = ff.learn_policy(Echo(), hypothesis, optimizer, threshold=4)
    assert [policy.act(state) for state in (5, 6, 7)] == [-1, 0, 1]


@pytest.mark.parametrize("optimizer", [Genetic(), Adam()], ids=["Genetic", "Adam"])
def test_box_actions_are_learned_and_stay_in_bounds(optimizer):
    policy = ff.learn_policy(Aim(), optimizer=optimizer, threshold=-0.1)
    assert mean_return(Aim(), policy, 50) > -0.15
    assert Aim().action_space.contains(policy.act([1e9]))


def test_wrappers_and_the_threshold_of_an_instance_are_kept():
    env = gym.wrappers.TransformReward(
        gym.make("CartPole-v1", max_episode_steps=5), lambda r: 100 * r
    )
    policy = ff.learn_policy(env, optimizer=Genetic())
    assert policy.solved and policy.history.tolist() == [500]


def test_a_seed_repeats_a_run_and_steps_end_it():
    first, again, other = (
        ff.learn_policy("Pendulum-v1", steps=1000, horizon=10, random_state=seed)
        for seed in (1, 1, 2)
    )
    assert_array_equal(first.history, again.history)
    assert not np.array_equal(first.history, other.history)
    assert first.steps[-2] < 1000 <= first.steps[-1] and not first.solved


@pytest.mark.parametrize(
    ("env", "horizon", "length"),
    [
        (Echo(), None, 4),
        (Echo(None), None, 1000),
        (Echo(None), 7, 7),
        (gym.wrappers.TimeLimit(Echo(None), 1200), None, 1200),
    ],
)
def test_every_episode_ends(env, horizon, length):
    arena = EpisodeRunner(env, horizon, np.random.default_rng(0))
    assert arena.episode_returns(lambda rows: rows.argmax(axis=1), 2).tolist() == [length] * 2
    assert arena.total_steps_taken == 2 * length


@pytest.mark.parametrize("env", ["CartPole-v1", gym.make("CartPole-v1")], ids=["id", "instance"])
def test_an_episode_ends_on_its_last_observation_and_earns_nothing_after(env):
    arena = EpisodeRunner(env, None, np.random.default_rng(0))
    played = arena.run_episodes(lambda rows: arena.rng.integers(2, size=len(rows)), 20)
    steps = EpisodeStep(*map(np.array, zip(*played, strict=True)))
    last = steps.next_observation_features[steps.is_running & steps.terminated]
    angles = (last * arena.observation_space.scale + arena.observation_space.mean)[:, 2]
    assert len(last) == 20 and (abs(angles) > np.radians(12)).all()
    assert (steps.rewards[steps.is_running] == 1).all()


def test_a_truncated_episode_has_a_future_and_a_terminated_one_has_none():
    # The episodes: terminated at its second step, truncated there, and still going at its third.
    live = np.array([[1, 1, 1], [1, 1, 1], [0, 0, 1]], bool)
    terminated = np.array([[0, 0, 0], [1, 0, 0], [0, 0, 0]], bool)
    steps = EpisodeStep(live, None, None, np.ones((3, 3)), None, terminated)
    returns = lambda_returns(steps, np.full((3, 3), 10.0), 0.9)
    assert_allclose(returns[1], [1, 10, 10])
    assert_allclose(returns[0], [1 + 0.9 * (0.05 * 10 + 0.95 * 1), 10, 10])


@pytest.mark.parametrize(("env", "seen"), [(Aim(), [950]), (Echo(), 6)], ids=["box", "discrete"])
def test_a_policy_loads_and_acts_without_gymnasium(env, seen, tmp_path, monkeypatch):
    policy = ff.learn_policy(env, MLP((4,)), steps=100)
    policy.save(tmp_path / "own.ff")
    ff.save(policy, tmp_path / "general.ff")
    assert (tmp_path / "own.ff").read_bytes() == (tmp_path / "general.ff").read_bytes()
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    for copy in (ff.load(tmp_path / "own.ff"), pickle.loads(pickle.dumps(policy))):
        assert_array_equal(copy.act(seen), policy.act(seen))
        assert_array_equal(copy.history, policy.history)
    with pytest.raises(ff.InputError, match=r"\[rl\]"):
        ff.learn_policy("CartPole-v1")


@pytest.mark.parametrize(
    ("env", "options", "says"),
    [
        ("CartPol-v1", {}, "Did you mean: `CartPole`"),
        (Echo, {}, "single Gymnasium environment"),
        (gym.make_vec("CartPole-v1", 2), {}, "single Gymnasium environment"),
        ("Blackjack-v1", {}, "Tuple space of observations"),
        (changed(Echo(), action_space=spaces.MultiBinary(2)), {}, "MultiBinary space"),
        (changed(Echo(), lock=threading.Lock()), {}, "cannot be copied"),
        (gym.wrappers.TransformReward(Echo(), lambda r: np.nan), {}, "not finite"),
        (Echo(), {"optimizer": LBFGS()}, "Use optimizer=Adam"),
        (Echo(), {"optimizer": Adam}, "with brackets"),
        (Echo(), {"hypothesis": "linear"}, "hypothesis must"),
        (Echo(), {"steps": 0}, "steps must"),
        (Echo(), {"threshold": "high"}, "threshold must"),
    ],
)
def test_a_refusal_is_one_clear_line(env, options, says):
    with pytest.raises(ff.InputError, match=says) as refusal:
        ff.learn_policy(env, **options)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("env", "seen"),
    [(Aim(), [1, 2]), (Aim(), [np.nan]), (Aim(), ["a"]), (Echo(), 4), (Echo(), [5])],
)
def test_act_refuses_what_is_no_observation(env, seen):
    with pytest.raises(ff.InputError, match="observation"):
        ff.learn_policy(env, steps=1).act(seen)


def test_a_member_that_ties_for_the_best_return_does_not_lead_for_ever():
    arena = EpisodeRunner(
        gym.make("CartPole-v1", max_episode_steps=3), None, np.random.default_rng(0)
    )
    coach = _PolicyEvaluator(arena, Linear(), None)
    assert len({coach.negative_returns(np.zeros((5, 10))).argmin() for _ in range(10)}) > 1
