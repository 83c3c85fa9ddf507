"""Converts between a hypothesis's list of parameter arrays and an optimiser's flat vector."""

import math
from collections.abc import Sequence

import numpy as np

from fivefold.arrays import Array


class ParameterLayout:
    """Records where each parameter array lies in the flat vector: first the weights, then the
    biases.

    The penalised parameters are therefore one slice, `flat[:layout.weight_count]`.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        self.shapes = list(shapes)
        self.weight_count = sum(math.prod(shape) for shape in shapes if len(shape) > 1)
        self.size = sum(map(math.prod, shapes))
        self.slices = []
        ends = {"weights": 0, "biases": self.weight_count}
        for shape in shapes:
            kind = "weights" if len(shape) > 1 else "biases"
            self.slices.append(slice(ends[kind], ends[kind] + math.prod(shape)))
            ends[kind] += math.prod(shape)

    def split(self, flat: Array) -> list[Array]:
        """Returns the parameter arrays as views of `flat`, which is one vector, [size], or a
        population of vectors, [members, size]."""
        return [
            flat[..., where].reshape(flat.shape[:-1] + shape)
            for where, shape in zip(self.slices, self.shapes, strict=True)
        ]

    def join(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(sorted(arrays, key=lambda array: array.ndim == 1), axis=None)
