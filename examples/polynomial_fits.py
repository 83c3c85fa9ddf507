"""Under-fit, good fit and over-fit: the same 20 points, by polynomials of rising degree."""

import numpy as np
from look import GREY, INK, panels

import fivefold as ff
from fivefold.features import Polynomial

rng = np.random.default_rng(0)
X = np.linspace(-1, 1, 20)[:, None]
y = np.sin(np.pi * X[:, 0]) + rng.normal(0, 0.25, len(X))
grid = np.linspace(-1, 1, 400)[:, None]

figure, axes = panels(4, height=2.8)
for ax, degree, verdict in zip(
    axes, [1, 3, 15], ["under-fit", "good fit", "over-fit"], strict=False
):
    learner = ff.Learner(Polynomial(degree)).fit(X, y)
    ax.plot(grid, np.sin(np.pi * grid), "--", color=GREY, linewidth=1, label="truth")
    ax.plot(grid, learner.predict(grid))
    ax.plot(X, y, "o", color=INK, markersize=3)
    ax.set(title=f"Degree {degree}: {verdict}", xlabel="x", ylim=(-2, 2), yticks=[-2, 0, 2])
axes[0].legend(loc="upper left")

polynomial = ff.Learner(Polynomial())
curve = ff.validation_curve(polynomial, X, y, "features__degree", range(1, 10), 10, "rmse")
axes[3].plot(curve.values, curve.held.mean(axis=1), "o-", markersize=3, label="held-out rows")
axes[3].plot(curve.values, curve.train.mean(axis=1), "o-", markersize=3, label="training rows")
axes[3].set(title="RMSE by degree", xlabel="degree", xticks=[1, 3, 5, 7, 9], ylim=(0, 1))
axes[3].legend(loc="upper left")
figure.savefig("polynomial_fits.png")
