"""Table columns to arrays. An encoder is fitted inside a fold, like any other feature."""

from fivefold.encoding.categories import Codes, OneHot, Rates
from fivefold.encoding.encoder import Block, Encoder
from fivefold.encoding.numbers import Ramps, Raw, Scaled
from fivefold.encoding.texts import Gist, Ngrams

__all__ = [
    "Block",
    "Codes",
    "Encoder",
    "Gist",
    "Ngrams",
    "OneHot",
    "Ramps",
    "Rates",
    "Raw",
    "Scaled",
]
