"""Names for the types that every floor passes around."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # [rows, columns]: a NumPy array or a SciPy sparse matrix

# What is asked of a learner. A regressor gives its predictions whatever is asked. A classifier's
# "predictions" are class indices, [rows]. Its "scores" and "probabilities" are [rows, classes],
# or, with two classes, [rows] for the second of them.
Output: TypeAlias = Literal["predictions", "scores", "probabilities"]
