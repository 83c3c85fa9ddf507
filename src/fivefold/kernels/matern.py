"""The Matérn covariance function of smoothness 3/2, computed in one vectorised pass."""

import math

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel

MAX_SCALED_DISTANCE = 30.0  # the covariance is 3e-12 here; smaller ones lead to slow subnormals
_EXP_SQUARINGS = 8  # exp(−r) is exp(−r / 2⁸), from six terms of its series, squared eight times


@jit_kernel
def matern_in_place(values: Array) -> None:
    """Replaces each squared distance r² in a flat float64 array with (1 + r) exp(−r)."""
    for i in range(len(values)):
        squared = values[i] if values[i] > 0 else 0.0
        r = math.sqrt(squared if squared < MAX_SCALED_DISTANCE**2 else MAX_SCALED_DISTANCE**2)
        x = -r / 2**_EXP_SQUARINGS
        decay = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
        for _ in range(_EXP_SQUARINGS):
            decay *= decay
        values[i] = (1 + r) * decay
