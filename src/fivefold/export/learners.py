"""Converts basis expansions and predictors to ONNX. The converters take an encoding's float32
output and compute in float64."""

from functools import reduce, singledispatch
from itertools import combinations_with_replacement
from operator import mul
from typing import Any

import numpy as np

from fivefold.export.encoders import convert_encoding, not_exportable_error
from fivefold.export.forest import convert_forest
from fivefold.export.graph import Tensor, hstack, map_in_batches, repeat_for_each_row, take
from fivefold.export.neighbours import mean_votes
from fivefold.runtime.additive import AdditiveTables
from fivefold.runtime.basis import PolynomialBasis, RadialBasis
from fivefold.runtime.blend import BagMember
from fivefold.runtime.kernel_machine import KernelExpansion
from fivefold.runtime.neighbours import KNNPredictor
from fivefold.runtime.predictors import (
    ConstantPredictor,
    Network,
    PeriodicNetwork,
    TreeEnsemble,
    UserEstimatorPredictor,
    smooth_relu,
)

_KERNEL_CELLS_PER_BATCH = 2**20  # bounds the centres that are gathered for one batch of rows


def convert_member(member: BagMember, values: Tensor) -> Tensor:
    """Returns a member's raw outputs, [rows, outputs]."""
    X, width = convert_encoding(member.encoding, values), len(member.encoding.feature_origins())
    for step in member.basis:
        X = _convert_basis(step, X, width)
    return _convert_predictor(member.predictor, X.astype(float))


@singledispatch
def _convert_basis(step: Any, X: Tensor, width: int) -> Tensor:
    raise not_exportable_error(step)


@_convert_basis.register
def _convert_polynomial_basis(step: PolynomialBasis, X: Tensor, width: int) -> Tensor:
    degrees = range(1, step.degree + 1)
    terms = [np.array(list(combinations_with_replacement(range(width), d))) for d in degrees]
    return hstack([reduce(mul, map(X.take_columns, factors.T)) for factors in terms])


@_convert_basis.register
def _convert_radial_basis(step: RadialBasis, X: Tensor, width: int) -> Tensor:
    X, norms = X.astype(float), np.einsum("ij,ij->i", step.centres, step.centres, dtype=float)
    squared = (X * X).sum() - 2 * (X @ step.centres.T) + norms
    return np.exp(squared / (-2 * step.width**2))


@singledispatch
def _convert_predictor(predictor: Any, Z: Tensor) -> Tensor:
    raise not_exportable_error(predictor)


@_convert_predictor.register
def _refuse_user_estimator(predictor: UserEstimatorPredictor, Z: Tensor) -> Tensor:
    raise not_exportable_error(predictor.fitted.value)


@_convert_predictor.register
def _convert_constant(predictor: ConstantPredictor, Z: Tensor) -> Tensor:
    return repeat_for_each_row(Z, np.atleast_1d(predictor.value).astype(float))


@_convert_predictor.register
def _convert_trees(predictor: TreeEnsemble, Z: Tensor) -> Tensor:
    scores = convert_forest(predictor.forest, Z, predictor.outputs)
    return np.exp(scores) if predictor.log_link else scores


@_convert_predictor.register
def _convert_additive_model(predictor: AdditiveTables, Z: Tensor) -> Tensor:
    cells = take(predictor.values, Z.astype(np.int64) + predictor.starts)
    scores = cells.sum(keepdims=False) + predictor.intercept
    return np.exp(scores) if predictor.log_link else scores


@_convert_predictor.register
def _convert_kernel_machine(predictor: KernelExpansion, Z: Tensor) -> Tensor:
    sites, centres = predictor.sites, predictor.centres[predictor.cells]
    norms = np.einsum("cij,cij->ci", centres, centres, dtype=float)

    def sums(U: Tensor) -> Tensor:
        apart = np.einsum("ij,ij->i", sites, sites) - 2 * (U @ sites.T)
        cell = apart.apply("ArgMin", dtype=np.int64, axis=1, keepdims=0)
        cell_centres = take(predictor.centres, take(predictor.cells, cell))
        products = (U.cast_operand(cell_centres) @ U.expand_dims(2)).flatten_each_row()
        r = np.sqrt(np.maximum((U * U).sum() - 2 * products + take(norms, cell), 0))
        return (
            ((1 + r) * np.exp(-r)).expand_dims(1) @ take(predictor.coefficients, cell)
        ).flatten_each_row()

    U = (Z - predictor.origin) @ predictor.projection
    rows = max(1, _KERNEL_CELLS_PER_BATCH // centres[0].size)
    return map_in_batches(sums, U, sites.shape[1], rows) + predictor.intercept


@_convert_predictor.register
def _convert_neighbours(predictor: KNNPredictor, Z: Tensor) -> Tensor:
    voters = predictor.voters
    votes = mean_votes(
        Z, voters.X, voters.y, voters.weights, predictor.k, voters.by_distance, voters.labels
    )
    return votes.take_columns([1]) if voters.labels == 2 else votes


@_convert_predictor.register
def _convert_network(network: Network, X: Tensor) -> Tensor:
    # Halves the file's size.
    arrays = [array.astype(np.float32) for array in network.parameter_arrays]
    layers = len(arrays) - network.embedded
    if tables := arrays[layers:]:
        codes = [X.take_columns(j).astype(np.int64) for j in range(-len(tables), 0)]
        vectors = [
            X.cast_operand(take(table, code)) for table, code in zip(tables, codes, strict=True)
        ]
        X = hstack([X.apply("Slice", [0], [-len(tables)], [1]), *vectors])
    for layer in range(0, layers, 2):
        if layer:
            X = smooth_relu(X) if network.smooth else X.apply("Relu")
        X = X @ arrays[layer] + arrays[layer + 1]
    return np.exp(X) if network.log_link else X


@_convert_predictor.register
def _convert_periodic_network(predictor: PeriodicNetwork, X: Tensor) -> Tensor:
    columns, size, count = predictor.mixing.shape
    x = X.take_columns(np.repeat(np.arange(columns), count))
    waves = np.cos(x * predictor.frequencies + predictor.phases)
    mixing = np.einsum("cef,cd->cfde", predictor.mixing, np.eye(columns, dtype=np.float32))
    return _convert_network(
        predictor.network, hstack([waves @ mixing.reshape(-1, columns * size), X])
    )
