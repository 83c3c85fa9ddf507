"""Matrix factorisation features for a pair of identifier columns, such as users and items."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.encoding.categories import lay_out_level_slots
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns
from fivefold.encoding.relevance import z_scored_targets
from fivefold.kernels.matrix_factorisation import update_factor_posterior
from fivefold.runtime.crosses import LatentFactorProducts
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

MIN_IDENTIFIER_LEVELS = 50  # with fewer levels, a plain cross has enough rows in each cell
_MAX_CATEGORIES_TO_PAIR = 3  # the categories with the most levels are tried in pairs
_TRAINING_SWEEPS = 24
# Each entry of a latent vector starts with a random mean and a small variance; y is z-scored.
_INITIAL_MEAN_SCALE = 0.25
_INITIAL_VARIANCE = 0.01
# The noise variance is held low for the first sweeps, or every factor would shrink to zero.
_INITIAL_NOISE_VARIANCE = 0.3
_FIXED_NOISE_SWEEPS = 6
_MIN_INTERACTION_Z_SCORE = 4  # a pair with a weaker interaction gets no features


@dataclass(frozen=True)
class LatentFactors:
    """Factorises the target over the pair of categories with the strongest interaction, if any.

    The features of training rows are cross-fitted on the inner folds.
    """

    rank: int = 8
    costly: ClassVar[bool] = True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        levels = {j: len(rows.columns[j].levels) for j in rows.column_positions("category")}
        largest = sorted(levels, key=lambda j: -levels[j])[:_MAX_CATEGORIES_TO_PAIR]
        pairs = list(combinations([j for j in largest if levels[j] >= MIN_IDENTIFIER_LEVELS], 2))
        if not pairs or not inner:
            return
        y, weights = z_scored_targets(targets.y)[:, 0], targets.weights / targets.weights.mean()

        def fitted(pair: tuple[int, int], part: Any) -> LatentFactorProducts:
            slots = lay_out_level_slots(rows, pair)
            sides = slots.slots_within_column(rows[part]).T.copy()
            vectors = fit_latent_vectors(sides, slots.sizes, y[part], weights[part], self.rank)
            return LatentFactorProducts(slots, vectors.astype(np.float32))

        *others, last = inner
        tried = [fitted(pair, last.train)(rows[last.held]) for pair in pairs]
        evidence = [_interaction_z_score(products, y[last.held]) for products in tried]
        if evidence[best := int(np.argmax(evidence))] < _MIN_INTERACTION_Z_SCORE:
            return
        encoded = np.zeros((len(rows), 2), np.float32)
        encoded[last.held] = tried[best]
        for part in others:
            encoded[part.held] = fitted(pairs[best], part.train)(rows[part.held])
        yield fitted(pairs[best], slice(None)), encoded


def _interaction_z_score(products: Array, y: Array) -> float:
    """Return the z-score with which the interaction term predicts y's residual after the biases."""
    interaction, whole = products.T
    agreement = interaction * (y - whole + interaction)
    return float(agreement.sum() / (np.linalg.norm(agreement) or 1))


def fit_latent_vectors(sides: Array, sizes: Array, y: Array, weights: Array, rank: int) -> Array:
    """Return a latent vector for each level of two categories, whose dot products approximate y.

    `sides` holds each row's level in both categories: [2, rows]. The first entry of the right
    vectors and the second of the left stay 1, so the entries that they multiply act as biases. A
    level with no rows has zeros in its other entries.
    """
    rng = np.random.default_rng(0)
    posteriors = [np.full((2 + rank, 2, size), _INITIAL_VARIANCE) for size in sizes]
    for side, posterior in enumerate(posteriors):
        posterior[:, 0] = _INITIAL_MEAN_SCALE * rng.standard_normal(posterior[:, 0].shape)
        posterior[1 - side] = [[1.0], [0.0]]
    left, right = (p[:, 0, levels] for p, levels in zip(posteriors, sides, strict=True))
    residual, noise = y - (left * right).sum(axis=0), _INITIAL_NOISE_VARIANCE
    terms = [(0, 0), (1, 1), *((term, side) for term in range(2, 2 + rank) for side in (0, 1))]
    for sweep in range(_TRAINING_SWEEPS):
        check_deadline()
        uncertainty = 0.0
        for term, side in terms:
            updated, partner = posteriors[side][term], posteriors[1 - side][term]
            uncertainty += update_factor_posterior(
                sides[side], sides[1 - side], updated, partner, residual, weights, noise
            )
        if sweep >= _FIXED_NOISE_SWEEPS:
            noise = (weights @ residual**2 + uncertainty) / weights.sum()
    return np.vstack([posterior[:, 0].T for posterior in posteriors])
