"""Encoding steps, which turn table columns into arrays. Each is fitted inside a fold, and yields
the runtime blocks that encode new rows."""

from fivefold.encoding.additive_terms import AdditiveTerms
from fivefold.encoding.categories import Codes, OneHot, TargetEncoder
from fivefold.encoding.crosses import Crosses
from fivefold.encoding.encoder import Encoder, Step
from fivefold.encoding.factors import LatentFactors
from fivefold.encoding.numbers import LinearSpline, Scaled, Unscaled
from fivefold.encoding.texts import DenseText, Ngrams, TextVectors

__all__ = [
    "AdditiveTerms",
    "Codes",
    "Crosses",
    "DenseText",
    "Encoder",
    "LatentFactors",
    "LinearSpline",
    "Ngrams",
    "OneHot",
    "Scaled",
    "Step",
    "TargetEncoder",
    "TextVectors",
    "Unscaled",
]
