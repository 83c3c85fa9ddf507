"""Encoding steps, which turn table columns into arrays. Each is fitted inside a fold, and yields
the runtime blocks that encode new rows."""

from fivefold.encoding.categories import Codes, OneHot, TargetEncoder
from fivefold.encoding.crosses import Crosses
from fivefold.encoding.encoder import Encoder, Step
from fivefold.encoding.factors import Factors
from fivefold.encoding.numbers import LinearSpline, Raw, Scaled
from fivefold.encoding.terms import Terms
from fivefold.encoding.texts import DenseText, Ngrams, TextVectors

__all__ = [
    "Codes",
    "Crosses",
    "DenseText",
    "Encoder",
    "Factors",
    "LinearSpline",
    "Ngrams",
    "OneHot",
    "Raw",
    "Scaled",
    "Step",
    "TargetEncoder",
    "Terms",
    "TextVectors",
]
