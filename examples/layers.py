"""What each layer of a network makes of the digits, and how little any one unit matters."""

import numpy as np
from look import GREY, digit_map, panels
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fivefold as ff
from fivefold.hypotheses import MLP
from fivefold.losses import CrossEntropy
from fivefold.optimizers import Adam

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.4, random_state=0)
network = ff.Learner(None, MLP((64, 64, 64)), CrossEntropy(), optimizer=Adam(epochs=40)).fit(X, y)

# Four digits that look alike, along each layer's two main directions.
views = {"Pixels": X_test} | {f"Layer {k + 1}": network.transform(X_test, k) for k in range(3)}
alike = np.isin(y_test, [3, 5, 8, 9])
figure, axes = panels(4, height=2.7)
for ax, (name, units) in zip(axes, views.items(), strict=True):
    digit_map(ax, ff.PCA(2).fit_transform(units[alike]), y_test[alike], size=3.6)
    ax.set_title(name)
figure.savefig("layers.png")

# A distributed representation: silence units of the last layer, and score what is left.
units, (W, b) = views["Layer 3"], network.parameters_[-2:]
rng = np.random.default_rng(0)


def accuracy_without(silenced):
    heard = np.isin(np.arange(64), silenced, invert=True)
    return np.mean(((units * heard) @ W + b).argmax(axis=1) == y_test)


figure, (single, many) = panels(2, sharey=True)
single.bar(range(64), [accuracy_without([unit]) for unit in range(64)], width=0.5, alpha=0.8)
single.set(title="Any one unit can go", xlabel="the unit silenced", ylabel="test accuracy")
counts = range(0, 65, 4)
trials = [[accuracy_without(rng.permutation(64)[:count]) for count in counts] for _ in range(100)]
many.fill_between(counts, *np.percentile(trials, [10, 90], axis=0), color=GREY, alpha=0.3, lw=0)
many.plot(counts, np.mean(trials, axis=0))
many.set(
    title="Many must go before it shows", xlabel="units silenced at random, of 64", ylim=(0, 1)
)
figure.savefig("units.png")
