"""What one gradient costs by each of the four ways, as the parameters grow. Needs SymPy.

The numerical way evaluates the objective twice for each parameter. The others take one pass.
"""

from timeit import repeat

import numpy as np
from look import panels

import fivefold as ff
from fivefold.losses import CrossEntropy

rng = np.random.default_rng(0)
X, y = rng.standard_normal((200, 999)), rng.integers(2, size=200)
sizes = [3, 10, 30, 100, 300, 1000]


def milliseconds(way, size):
    learner = ff.Learner(loss=CrossEntropy(), gradient=way)
    objective = learner.build_objective(X[:, : size - 1].copy(), y, None)
    parameters = rng.normal(0, 0.01, size)
    # The best of several leaves out the first, in which SymPy derives its formula.
    times = repeat(lambda: objective.value_and_gradient(parameters), number=1, repeat=5)
    return 1000 * min(times)


figure, ax = panels(1, height=3.4)
for way in ["numerical", "symbolic", "automatic", "manual"]:
    ax.loglog(sizes, [milliseconds(way, size) for size in sizes], "o-", markersize=4, label=way)
ax.set(title="One gradient of logistic regression on 200 rows", xlabel="parameters")
ax.set(ylabel="milliseconds", xticks=sizes, xticklabels=sizes)
ax.yaxis.set_major_formatter("{x:g}")
ax.minorticks_off()
ax.legend()
figure.savefig("gradient_costs.png")
