"""Feature transformers: the first part of a learner, applied to the input before the hypothesis.

Each is a scikit-learn transformer, and any other scikit-learn transformer can be used instead.
"""

from fivefold.features.function import Function
from fivefold.features.polynomial import Polynomial
from fivefold.features.rbf import RBF
from fivefold.features.standardize import Standardize
from fivefold.features.text import Text

__all__ = ["RBF", "Function", "Polynomial", "Standardize", "Text"]
