"""What k, and z-scores, do to the boundary between three species of penguin."""

from importlib.resources import files

from look import panels

import fivefold as ff
from fivefold.features import Standardize

penguins = ff.read_table(str(files("fivefold") / "data/penguins.csv")).drop_nulls("body_mass_g")
X, y = penguins["bill_length_mm", "body_mass_g"], penguins["species"]

learners = {
    "k = 15, grams and millimetres": ff.KNNClassifier(15),
    "k = 15, z-scores": ff.KNNClassifier(15, features=Standardize()),
    "k = 1, z-scores": ff.KNNClassifier(1, features=Standardize()),
}
accuracies = ff.select(list(learners.values()), X, y).scores.mean(axis=1)

figure, axes = panels(3, height=3.6, sharey=True)
for ax, (name, learner), accuracy in zip(axes, learners.items(), accuracies, strict=True):
    ff.plots.decision_boundary(learner.fit(X, y), X, y, ax)
    ax.set_title(f"{name}\n{accuracy:.0%} right on held-out rows")
    ax.set(xlabel="bill length, mm", ylabel="body mass, g")
    ax.label_outer()
    key = ax.get_legend()
    key.remove()
species = [text.get_text() for text in key.get_texts()]
figure.legend(key.legend_handles, species, loc="outside lower center", ncols=3)
figure.savefig("neighbours.png")
