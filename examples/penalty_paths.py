"""As its strength grows, L1 sets weights to zero one by one, and L2 shrinks them all smoothly."""

import numpy as np
from look import GREY, panels
from sklearn.datasets import load_diabetes

import fivefold as ff
from fivefold.features import Standardize
from fivefold.penalties import L1, L2

X, y = load_diabetes(return_X_y=True)
paths = {L1: np.geomspace(0.03, 200, 60), L2: np.geomspace(0.001, 300, 60)}

figure, axes = panels(2, height=3.4, sharey=True)
for ax, (penalty, strengths) in zip(axes, paths.items(), strict=True):
    learners = [ff.Learner(Standardize(), penalty=penalty(strength)) for strength in strengths]
    best = ff.select(learners, X, y).best
    ax.axvline(best.penalty.strength, color=GREY, linestyle="--", linewidth=1)
    lines = ax.semilogx(strengths, [learner.fit(X, y).coef_ for learner in learners])
    kept = np.count_nonzero(best.coef_)
    ax.set_title(f"{penalty.__name__}: the best strength keeps {kept} of 10 weights")
    ax.set_xlabel("strength")
axes[0].set_ylabel("weight")
figure.legend(lines, load_diabetes().feature_names, loc="outside right center")
figure.savefig("penalty_paths.png")
