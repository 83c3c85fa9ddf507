"""Balancing a pole from reward alone, by evolution and by policy gradient. Needs Gymnasium."""

import gymnasium as gym
import numpy as np
from look import GREY, panels

import fivefold as ff
from fivefold.optimizers import Adam, Genetic

env = gym.make("CartPole-v1")


def angles(act):
    """The pole's lean in degrees, through one episode."""
    observation, over = env.reset(seed=0)[0], False
    while not over:
        yield np.degrees(observation[2])
        observation, _, terminated, truncated, _ = env.step(act(observation))
        over = terminated or truncated


figure, (learning, playing) = panels(2)
for optimizer in [Genetic(), Adam()]:
    policy, name = ff.learn_policy("CartPole-v1", optimizer=optimizer), type(optimizer).__name__
    print(name, policy)
    learning.plot(range(1, len(policy.history) + 1), policy.history, "o-", markersize=4, label=name)
    playing.plot(list(angles(policy.act)), linewidth=1.2)
env.action_space.seed(0)
fall = list(angles(lambda observation: env.action_space.sample()))
playing.plot(fall, color=GREY)
playing.annotate("  random actions", (len(fall), fall[-1]), va="center")

learning.axhline(env.spec.reward_threshold, color=GREY, linestyle="--", linewidth=1)
learning.set(title="Learning", xlabel="round", ylabel="mean return", ylim=(0, 520))
learning.locator_params(integer=True)
learning.legend(loc="lower right")
playing.set(title="One episode afterwards", xlabel="step", ylabel="lean, degrees", ylim=(-13, 13))
figure.savefig("cartpole.png")
