"""A loss of your own is a NumPy formula. This one all but ignores outliers."""

import numpy as np
from look import GREY, panels

import fivefold as ff
from fivefold.losses import Squared


def cauchy(scores, y):
    return np.log1p((scores - y) ** 2)


rng = np.random.default_rng(0)
X = np.linspace(0, 10, 80)[:, None]
y = 1 + 0.8 * X[:, 0] + rng.normal(0, 0.5, len(X))
y[56::3] -= rng.uniform(7, 11, 8)
errors = np.linspace(-5, 5, 201)

figure, (shapes, fits) = panels(2, width_ratios=[2, 3])
fits.plot(X, y, "o", color=GREY, markersize=3.5)
for name, loss in {"log(1 + error²)": cauchy, "error²": Squared()}.items():
    shapes.plot(errors, loss(errors, 0), label=name)
    fits.plot(X, ff.Learner(loss=loss).fit(X, y).predict(X), label=name)
shapes.set(title="What an error costs", xlabel="error", ylabel="loss", ylim=(0, 10))
fits.set(title="The line that each loss chooses", xlabel="x", ylabel="y")
fits.legend()
figure.savefig("own_loss.png")
