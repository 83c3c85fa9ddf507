"""Array type aliases and helpers that every layer of the package shares.

Modules that `predict` imports write `import scipy`, which loads a submodule only on first use.
"""

import sys
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # [rows, columns]: a NumPy array or a SciPy sparse matrix

# The kind of output to request from a learner. A regressor always returns predictions. A
# classifier's "predictions" are class indices, [rows]. Its "scores" and "probabilities" are
# [rows, classes] or, with two classes, [rows] for the second class.
OutputKind: TypeAlias = Literal["predictions", "scores", "probabilities"]


def is_sparse(value: Any) -> bool:
    """Whether `value` is a SciPy sparse matrix. This avoids the slow import of `scipy.sparse`."""
    return "scipy.sparse" in sys.modules and bool(scipy.sparse.issparse(value))


def take(X: Matrix, positions: Array, axis: Literal[0, 1]) -> Matrix:
    """Returns some rows or columns of X. NumPy's `take` is faster than indexing, but would first
    copy the whole of an array that is not C-contiguous."""
    if isinstance(X, np.ndarray) and X.flags.c_contiguous:
        return X.take(positions, axis)
    return X[:, positions] if axis else X[positions]
