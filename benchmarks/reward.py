"""Policies learned from reward, each scored on 100 fresh episodes beside a random policy.

    python benchmarks/reward.py [--steps 2000]

CartPole runs for five seeds, and the others for one. With --steps, training is cut short, a few
episodes are scored and nothing is recorded.
"""

import argparse
import time

import gymnasium as gym
import numpy as np
from timing import record

from fivefold import learn_policy
from fivefold.hypotheses import MLP, Linear
from fivefold.optimizers import Adam, Genetic

TASKS = [
    ("CartPole-v1", Linear(), 5),
    ("Acrobot-v1", Linear(), 1),
    ("Pendulum-v1", Linear(), 1),
    ("Pendulum-v1", MLP((32,), "tanh"), 1),
]


def mean_return(env, act, episodes):
    total = 0.0
    for episode in range(episodes):
        observation, over = env.reset(seed=2**32 + episode)[0], False  # beyond training's seeds
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, over = total + float(reward), terminated or truncated
    return total / episodes


def measure(name, hypothesis, optimizer, seeds, episodes, **budget):
    env, runs = gym.make(name), []
    for seed in range(seeds):
        start = time.perf_counter()
        policy = learn_policy(name, hypothesis, optimizer, random_state=seed, **budget)
        seconds = time.perf_counter() - start
        runs.append((mean_return(env, policy.act, episodes), seconds, policy.steps[-1]))
    returns, seconds, steps = np.transpose(runs)
    env.action_space.seed(0)
    return {
        "returns": returns.round(1).tolist(),
        "random": mean_return(env, lambda _: env.action_space.sample(), episodes),
        "seconds": seconds.round(2).tolist(),
        "steps": steps.astype(int).tolist(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int)
    steps = parser.parse_args().steps
    for name, hypothesis, seeds in TASKS:
        for optimizer in (Genetic(), Adam()):
            label = f"{name}, {type(hypothesis).__name__}, {type(optimizer).__name__}"
            if steps:
                print(label, measure(name, hypothesis, optimizer, 1, 2, steps=steps))
            else:
                record("reward", label, measure(name, hypothesis, optimizer, seeds, 100))


if __name__ == "__main__":
    main()
