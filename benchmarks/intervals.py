"""How often the 95% test intervals hold the true score, in simulations where it is known."""

import numpy as np
from scipy.special import expit, softmax
from timing import record

from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.intervals import intervals
from fivefold.targets import Targets
from fivefold.tasks import task_of


def binary(rng, rows, bias=0.0):
    probabilities = expit(2 * rng.standard_normal(rows) + bias)
    return (rng.random(rows) < probabilities).astype(int), probabilities, 2


def rare(rng, rows):
    return binary(rng, rows, bias=-4.5)


def four_classes(rng, rows):
    scores = 2 * rng.standard_normal((rows, 4))
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1), 4


def numbers(rng, rows):
    predictions = 2 * rng.standard_normal(rows)
    return predictions + rng.standard_normal(rows), predictions, 0


def heavy_tails(rng, rows):
    predictions = 2 * rng.standard_normal(rows)
    return predictions + rng.laplace(size=rows), predictions, 0


def coverage(problem, rows, runs):
    rng = np.random.default_rng(0)

    def draw(count):
        y, predictions, classes = problem(rng, count)
        return HeldOut(task_of(range(classes) or None), Targets(y), predictions, np.arange(count))

    world = draw(1_000_000)
    metrics = world.task.metrics(None)
    truth = {metric.name: world.score(metric) for metric in metrics}
    found = [intervals(draw(rows), metrics) for _ in range(runs)]
    return {
        name: float(
            np.mean(
                [
                    s["low"] <= value <= s["high"]
                    for f in found
                    if (s := f[name])["value"] is not None
                ]
            )
        )
        for name, value in truth.items()
    }


if __name__ == "__main__":
    cases = [(binary, 50), (binary, 300), (rare, 300), (four_classes, 50), (four_classes, 200)]
    cases += [(numbers, 50), (numbers, 300), (numbers, 5000), (heavy_tails, 50), (heavy_tails, 300)]
    for problem, rows in cases:
        record("intervals", f"{problem.__name__}, {rows} rows", coverage(problem, rows, runs=500))
