"""The first part of a learner: what is made of the input before the hypothesis sees it.

Each is a scikit-learn transformer, and any other transformer can stand in their place.
"""

from fivefold.features.function import Function
from fivefold.features.polynomial import Polynomial
from fivefold.features.rbf import RBF
from fivefold.features.standardize import Standardize
from fivefold.features.text import Text

__all__ = ["RBF", "Function", "Polynomial", "Standardize", "Text"]
