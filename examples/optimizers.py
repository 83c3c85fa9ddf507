"""Six optimisers with their defaults, on one objective: softmax regression with L2 on iris."""

import numpy as np
from look import panels
from sklearn.datasets import load_iris

import fivefold as ff
from fivefold.features import Standardize
from fivefold.losses import CrossEntropy
from fivefold.optimizers import LBFGS, SGD, Adam, Genetic, GradientDescent, Newton, RandomSearch
from fivefold.penalties import L2

X, y = load_iris(return_X_y=True)
families = {
    "A gradient on all rows": [GradientDescent(), LBFGS()],
    "A gradient on a batch": [SGD(), Adam()],
    "No gradient": [RandomSearch(), Genetic()],
}


def solve(optimizer):
    learner = ff.Learner(Standardize(), loss=CrossEntropy(), penalty=L2(0.01), optimizer=optimizer)
    return learner.fit(X, y).solution_


optimum = solve(Newton()).objective
figure, axes = panels(3, sharey=True)
for ax, (family, optimizers), unit in zip(
    axes, families.items(), ["step", "epoch", "generation"], strict=True
):
    for optimizer in optimizers:
        history = solve(optimizer).history
        if unit == "epoch":
            history = history.reshape(optimizer.epochs, -1).mean(axis=1)
        ax.semilogy(np.abs(history - optimum).clip(1e-9), label=type(optimizer).__name__)
    ax.set(title=family, xlabel=unit)
    ax.legend(loc="lower left" if unit == "epoch" else "upper right")
axes[0].set_ylabel("distance from the least objective")
figure.savefig("optimizers.png")
