"""Linear models: on the columns, on splines of them, and on the n-grams of text."""

import numpy as np

from fivefold.encoding import Encoder, Ngrams, Ramps, Scaled
from fivefold.learners.learner import Learner
from fivefold.losses import Squared
from fivefold.penalties import L1, L2
from fivefold.tuning.family import Family, Recipe, Settings, Shape, Space


class Linear(Family):
    name = "linear"

    def promise(self, shape: Shape) -> float:
        return 4.0 if shape.texts else 0.9 if shape.classes <= 5 else 0.15

    def portfolio(self, shape: Shape) -> list[Settings]:
        plain = {"knots": 0, "scaling": "standard", "crosses": 0, "penalty": "l2"}
        plain |= {"characters": 4} if shape.texts else {}
        if shape.classes > 5 and not shape.texts:  # least squares fits every class at once
            return [plain | {"indicators": True}, plain]
        sparse_splines = {"knots": 4, "scaling": "log", "penalty": "l2" if shape.texts else "l1"}
        changes: list[Settings] = [{}, sparse_splines, {"knots": 8}]
        if shape.skewed:
            changes[1:] = [change | {"log_target": True} for change in changes[1:]]
        return [plain | change for change in changes[: 3 if 0 < shape.numbers <= 200 else 1]]

    def space(self, shape: Shape) -> Space:
        space: Space = {
            "knots": (0, 4, 8, 16) if 0 < shape.numbers <= 200 else (0,),
            "scaling": ("standard", "log") if shape.numbers else ("standard",),
            "crosses": (0, 8) if len(shape.levels) > 1 else (0,),
            "penalty": ("l2", "l1"),
            "log_target": shape.log_options(),
        }
        if shape.texts:
            space["characters"] = (0, 3, 4, 5)
        return space

    def _width(self, settings: Settings, shape: Shape) -> int:
        return shape.width + settings["knots"] * shape.numbers + 2 * settings["crosses"]

    def cost(self, settings: Settings, shape: Shape, effort: float) -> float:
        width, rows = self._width(settings, shape), shape.rows
        terms = shape.characters * (settings["characters"] + 0.4) * 0.7 if shape.texts else 0
        if rows * (width + 4 * terms) > 8e7:
            return np.inf
        if shape.texts or (width > rows and not settings.get("indicators")):  # matrix-free
            solve = 3e-7 * rows * (width + terms) * shape.outputs**0.8
        elif shape.loss == "squared" or settings.get("indicators"):
            solve = 4e-11 * rows * width**2 + 5e-10 * width**3
        else:
            solve = rows * shape.outputs * (1e-6 + 2e-8 * width) + 5e-11 * rows * width**2
        return shape.encoding_cost(width) + (0.005 + solve) * (
            3 if settings["penalty"] == "l1" else 1
        )

    def recipe(self, settings: Settings, shape: Shape, effort: float, seed: int) -> Recipe:
        blocks = [Scaled(settings["scaling"]), *shape.dense_categories(settings["crosses"])]
        blocks += [Ramps(settings["knots"])] if settings["knots"] else []
        blocks += [Ngrams(settings["characters"])] if shape.texts else []
        encoder, indicators = Encoder(blocks), settings.get("indicators")
        loss = Squared() if indicators else shape.smooth_loss()
        if settings["penalty"] == "l1":
            penalty, strengths = L1, np.geomspace(2, 0.01, 8) / np.sqrt(shape.rows)
        else:
            penalty = L2  # type: ignore[assignment]
            if shape.texts:  # cross-entropy curves far less than the losses on numbers
                high, low, count = (10.0, 0.01, 4) if shape.classes else (1000.0, 1.0, 4)
            elif isinstance(loss, Squared):  # each further strength is nearly free
                high, low, count = 1e4, 1e-4, 17
            else:
                high, low, count = 1000.0, 0.1, 7
            strengths = np.geomspace(high, low, count) / shape.rows
        return Recipe(
            [Learner(encoder, loss=loss, penalty=penalty(s)) for s in strengths.tolist()],
            "strength",
            strengths.tolist(),
            "indicators" if indicators else shape.form(settings),
            answer_cost=lambda _: 4e-9 * self._width(settings, shape) + 2e-7 * shape.characters,
        )


FAMILY = Linear()
