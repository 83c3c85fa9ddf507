"""The step for pairs of identifiers, such as users and items."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.encoding.categories import slots_of
from fivefold.encoding.encoder import Fitted
from fivefold.encoding.relevance import targets_of
from fivefold.kernels.factors import update
from fivefold.runtime.crosses import FactorProducts
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

IDENTIFIER_LEVELS = 50  # with fewer, a cross of two categories has rows enough in each cell
_TRIED = 3  # categories with the most levels, which are tried in pairs
_SWEEPS = 24
_START, _START_VARIANCE = 0.25, 0.01  # of each number of a vector; y is z-scored
_FIRST_NOISE, _SETTLING = 0.3, 6  # held low for some sweeps, or every factor would shrink to zero
_CONVINCING = 4  # standard errors, by which products must correlate with what biases leave


@dataclass(frozen=True)
class Factors:
    """A factorisation of the target over the pair of categories that gains most from one, if any.

    A training row's products come from the other parts of the inner split.
    """

    rank: int = 8
    costly: ClassVar[bool] = True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        levels = {j: len(rows.columns[j].levels) for j in rows.positions("category")}
        largest = sorted(levels, key=lambda j: -levels[j])[:_TRIED]
        pairs = list(combinations([j for j in largest if levels[j] >= IDENTIFIER_LEVELS], 2))
        if not pairs or not inner:
            return
        y, weights = targets_of(targets.y)[:, 0], targets.weights / targets.weights.mean()

        def fitted(pair: tuple[int, int], part: Any) -> FactorProducts:
            slots = slots_of(rows, pair)
            sides = slots.within_runs(rows[part]).T.copy()
            vectors = factorised(sides, slots.sizes, y[part], weights[part], self.rank)
            return FactorProducts(slots, vectors.astype(np.float32))

        *others, last = inner
        tried = [fitted(pair, last.train)(rows[last.held]) for pair in pairs]
        evidence = [_evidence(products, y[last.held]) for products in tried]
        if evidence[best := int(np.argmax(evidence))] < _CONVINCING:
            return
        encoded = np.zeros((len(rows), 2), np.float32)
        encoded[last.held] = tried[best]
        for part in others:
            encoded[part.held] = fitted(pairs[best], part.train)(rows[part.held])
        yield fitted(pairs[best], slice(None)), encoded


def _evidence(products: Array, y: Array) -> float:
    """The z-score of the products' agreement with what the biases leave."""
    interaction, whole = products.T
    agreement = interaction * (y - whole + interaction)
    return float(agreement.sum() / (np.linalg.norm(agreement) or 1))


def factorised(sides: Array, sizes: Array, y: Array, weights: Array, rank: int) -> Array:
    """Vectors for the levels of both `sides`, [2, rows], whose dot products are near y.

    The first term of the right side and the second of the left stay 1, which makes biases of
    their partners. A level with no rows has zeros elsewhere.
    """
    rng = np.random.default_rng(0)
    posteriors = [np.full((2 + rank, 2, size), _START_VARIANCE) for size in sizes]
    for side, posterior in enumerate(posteriors):
        posterior[:, 0] = _START * rng.standard_normal(posterior[:, 0].shape)
        posterior[1 - side] = [[1.0], [0.0]]
    left, right = (p[:, 0, levels] for p, levels in zip(posteriors, sides, strict=True))
    residual, noise = y - (left * right).sum(axis=0), _FIRST_NOISE
    terms = [(0, 0), (1, 1), *((term, side) for term in range(2, 2 + rank) for side in (0, 1))]
    for sweep in range(_SWEEPS):
        check_deadline()
        doubt = 0.0
        for term, side in terms:
            own, partner = posteriors[side][term], posteriors[1 - side][term]
            doubt += update(sides[side], sides[1 - side], own, partner, residual, weights, noise)
        if sweep >= _SETTLING:
            noise = (weights @ residual**2 + doubt) / weights.sum()
    return np.vstack([posterior[:, 0].T for posterior in posteriors])
