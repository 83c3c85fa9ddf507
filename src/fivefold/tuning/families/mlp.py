"""A network for tables, after RealMLP: robust scaling, smooth clipping, a decaying rate."""

from itertools import pairwise

import numpy as np

from fivefold import losses
from fivefold.encoding import Codes, Encoder, OneHot, Ramps, Scaled
from fivefold.hypotheses import MLP
from fivefold.learners.learner import Learner
from fivefold.optimizers import Adam, CosineDecay
from fivefold.tuning.family import MANY_LEVELS, Between, Family, Recipe, Settings, Shape, Space

_MOST_CODES = 1024
_CHECKS = 12


class Network(Family):
    name, least_effort = "mlp", 1 / 16

    def promise(self, shape: Shape) -> float:
        return 4.0 if shape.classes > 5 else 1.5

    def portfolio(self, shape: Shape) -> list[Settings]:
        first = {
            "units": 128,
            "layers": 2,
            "dropout": 0.15,
            "learning_rate": 0.005,
            "weight_decay": 2.0,
            "epochs": 30,
            "scaling": "robust",
            "knots": 8 if 0 < shape.numbers <= 100 else 0,
            "log_target": shape.skewed,
        }
        long = first | {"epochs": 150, "dropout": 0.0, "weight_decay": 0.1, "knots": 0}
        long["learning_rate"] = 0.03 if shape.width <= 100 else 0.01
        if shape.classes > 5:
            long |= {"scaling": "range", "units": 256, "epochs": 60}
            return [long, long | {"layers": 3, "dropout": 0.15}, first]
        short = first | {"scaling": "log", "dropout": 0.3, "weight_decay": 1.0, "epochs": 15}
        if shape.rows > 8000:  # there is then more to gain from fitting closely than gently
            first |= {"dropout": 0.0, "learning_rate": 0.02, "weight_decay": 0.3}
        return [first, short, long]

    def space(self, shape: Shape) -> Space:
        return {
            "units": (64, 128, 256),
            "layers": (2, 3),
            "dropout": (0.0, 0.15, 0.3),
            "learning_rate": Between(0.002, 0.05),
            "weight_decay": Between(0.01, 4.0),
            "epochs": Between(10, 200),
            "scaling": ("robust", "log", "range"),
            "knots": (0, 8, 16) if 0 < shape.numbers <= 100 else (0,),
            "log_target": shape.log_options(),
        }

    def _weights(self, settings: Settings, shape: Shape) -> int:
        inputs = shape.width + settings["knots"] * shape.numbers
        sizes = [inputs, *[settings["units"]] * settings["layers"], shape.outputs]
        return sum(a * b for a, b in pairwise(sizes))

    def _epochs(self, settings: Settings, effort: float) -> int:
        return max(2, round(settings["epochs"] * effort))

    def _batch(self, shape: Shape) -> int:
        return 64 if shape.rows < 1500 else 128 if shape.rows < 8000 else 256

    def cost(self, settings: Settings, shape: Shape, effort: float) -> float:
        width, weights = (
            shape.width + settings["knots"] * shape.numbers,
            self._weights(settings, shape),
        )
        if shape.rows * width > 8e7:
            return np.inf
        steps = -(-shape.rows // self._batch(shape))
        epoch = steps * (1e-4 + 1e-9 * weights) + shape.rows * 7e-11 * weights
        checks = _CHECKS * shape.held * 3e-11 * weights
        return shape.encoding_cost(width) + self._epochs(settings, effort) * epoch + checks

    def recipe(self, settings: Settings, shape: Shape, effort: float, seed: int) -> Recipe:
        epochs = self._epochs(settings, effort)
        blocks = [Scaled(settings["scaling"]), OneHot(below=MANY_LEVELS), *shape.dense_text()]
        blocks += [Ramps(settings["knots"])] if settings["knots"] else []
        embedded = tuple(min(n + 2, _MOST_CODES) for n in shape.levels if n >= MANY_LEVELS)
        network = Learner(
            Encoder([*blocks, Codes(_MOST_CODES, least=MANY_LEVELS)]),
            MLP(
                (settings["units"],) * settings["layers"],
                dropout=settings["dropout"],
                embedded=embedded,
                dtype="float32",
            ),
            losses.Absolute() if shape.loss == "absolute" else shape.smooth_loss(),
            optimizer=Adam(
                CosineDecay(settings["learning_rate"], warmup=0.1),
                batch_size=self._batch(shape),
                epochs=epochs,
                beta2=0.95,
                weight_decay=settings["weight_decay"],
            ),
            random_state=seed,
        )
        return Recipe(
            [network],
            "epochs",
            np.unique(np.ceil(np.arange(1, _CHECKS + 1) * epochs / _CHECKS)).astype(int).tolist(),
            shape.form(settings),
            answer_cost=lambda _: 5e-11 * self._weights(settings, shape) + 4e-9 * shape.width,
            patience=_CHECKS // 2,
        )


FAMILY = Network()
