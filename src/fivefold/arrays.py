"""Names for the types that every floor passes around.

What `predict` imports says `import scipy`, which loads a submodule only when it is first used.
"""

import sys
from typing import Any, Literal, TypeAlias

import scipy
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # [rows, columns]: a NumPy array or a SciPy sparse matrix

# What is asked of a learner. A regressor gives its predictions whatever is asked. A classifier's
# "predictions" are class indices, [rows]. Its "scores" and "probabilities" are [rows, classes],
# or, with two classes, [rows] for the second of them.
Output: TypeAlias = Literal["predictions", "scores", "probabilities"]


def is_sparse(value: Any) -> bool:
    """Without importing `scipy.sparse`, which is slow to load."""
    return "scipy.sparse" in sys.modules and bool(scipy.sparse.issparse(value))
