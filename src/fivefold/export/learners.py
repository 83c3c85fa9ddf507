"""Converts basis expansions and predictors to ONNX. The converters take an encoding's float32
output and compute in float64."""

from functools import reduce, singledispatch
from itertools import combinations_with_replacement
from operator import mul
from typing import Any

import numpy as np

from fivefold.export.encoders import encode, refusal
from fivefold.export.forest import add_trees
from fivefold.export.graph import Tensor, for_each_row, hstack, in_blocks, take
from fivefold.export.neighbours import mean_votes
from fivefold.runtime.additive import AdditiveTables
from fivefold.runtime.basis import PolynomialBasis, RadialBasis
from fivefold.runtime.blend import Member
from fivefold.runtime.kernel import KernelExpansion
from fivefold.runtime.neighbours import Neighbours
from fivefold.runtime.predictors import (
    Constant,
    Estimator,
    Network,
    PeriodicNetwork,
    TreeEnsemble,
    smooth_relu,
)

_CELLS_AT_ONCE = 2**20  # bounds the centres that are gathered for one batch of rows


def outputs_of(member: Member, values: Tensor) -> Tensor:
    """Returns a member's raw outputs, [rows, outputs]."""
    X, width = encode(member.encoding, values), len(member.encoding.origins())
    for step in member.basis:
        X = _expanded(step, X, width)
    return _predicted(member.predictor, X.astype(float))


@singledispatch
def _expanded(step: Any, X: Tensor, width: int) -> Tensor:
    raise refusal(step)


@_expanded.register
def _polynomial(step: PolynomialBasis, X: Tensor, width: int) -> Tensor:
    degrees = range(1, step.degree + 1)
    terms = [np.array(list(combinations_with_replacement(range(width), d))) for d in degrees]
    return hstack([reduce(mul, map(X.columns, factors.T)) for factors in terms])


@_expanded.register
def _radial(step: RadialBasis, X: Tensor, width: int) -> Tensor:
    X, norms = X.astype(float), np.einsum("ij,ij->i", step.centres, step.centres, dtype=float)
    squared = (X * X).sum() - 2 * (X @ step.centres.T) + norms
    return np.exp(squared / (-2 * step.width**2))


@singledispatch
def _predicted(predictor: Any, Z: Tensor) -> Tensor:
    raise refusal(predictor)


@_predicted.register
def _estimator(predictor: Estimator, Z: Tensor) -> Tensor:
    raise refusal(predictor.fitted.value)


@_predicted.register
def _constant(predictor: Constant, Z: Tensor) -> Tensor:
    return for_each_row(Z, np.atleast_1d(predictor.value).astype(float))


@_predicted.register
def _trees(predictor: TreeEnsemble, Z: Tensor) -> Tensor:
    scores = add_trees(predictor.forest, Z, predictor.outputs)
    return np.exp(scores) if predictor.log_link else scores


@_predicted.register
def _additive(predictor: AdditiveTables, Z: Tensor) -> Tensor:
    cells = take(predictor.values, Z.astype(np.int64) + predictor.starts)
    scores = cells.sum(keepdims=False) + predictor.intercept
    return np.exp(scores) if predictor.log_link else scores


@_predicted.register
def _kernel(predictor: KernelExpansion, Z: Tensor) -> Tensor:
    sites, centres = predictor.sites, predictor.centres[predictor.cells]
    norms = np.einsum("cij,cij->ci", centres, centres, dtype=float)

    def sums(U: Tensor) -> Tensor:
        apart = np.einsum("ij,ij->i", sites, sites) - 2 * (U @ sites.T)
        cell = apart.apply("ArgMin", dtype=np.int64, axis=1, keepdims=0)
        own = take(predictor.centres, take(predictor.cells, cell))
        products = (U.like(own) @ U.with_axis(2)).flat()
        r = np.sqrt(np.maximum((U * U).sum() - 2 * products + take(norms, cell), 0))
        return (((1 + r) * np.exp(-r)).with_axis(1) @ take(predictor.coefficients, cell)).flat()

    U = (Z - predictor.origin) @ predictor.projection
    rows = max(1, _CELLS_AT_ONCE // centres[0].size)
    return in_blocks(sums, U, sites.shape[1], rows) + predictor.intercept


@_predicted.register
def _neighbours(predictor: Neighbours, Z: Tensor) -> Tensor:
    own = predictor.voters
    votes = mean_votes(Z, own.X, own.y, own.weights, predictor.k, own.by_distance, own.labels)
    return votes.columns([1]) if own.labels == 2 else votes


@_predicted.register
def _network(network: Network, X: Tensor) -> Tensor:
    arrays = [array.astype(np.float32) for array in network.arrays]  # halves the file's size
    layers = len(arrays) - network.embedded
    if tables := arrays[layers:]:
        codes = [X.columns(j).astype(np.int64) for j in range(-len(tables), 0)]
        vectors = [X.like(take(table, code)) for table, code in zip(tables, codes, strict=True)]
        X = hstack([X.apply("Slice", [0], [-len(tables)], [1]), *vectors])
    for layer in range(0, layers, 2):
        if layer:
            X = smooth_relu(X) if network.smooth else X.apply("Relu")
        X = X @ arrays[layer] + arrays[layer + 1]
    return np.exp(X) if network.log_link else X


@_predicted.register
def _periodic(predictor: PeriodicNetwork, X: Tensor) -> Tensor:
    columns, size, count = predictor.mixing.shape
    x = X.columns(np.repeat(np.arange(columns), count))
    waves = np.cos(x * predictor.frequencies + predictor.phases)
    mixing = np.einsum("cef,cd->cfde", predictor.mixing, np.eye(columns, dtype=np.float32))
    return _network(predictor.network, hstack([waves @ mixing.reshape(-1, columns * size), X]))
