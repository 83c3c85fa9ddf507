"""Learns which distances matter, as a Gaussian process does (Rasmussen and Williams, chapter 5).

The marginal likelihood of a few hundred rows is cheap, and so is its gradient. Adam climbs it on
one such batch after another (Chen and others, 2020). Every second batch is a neighbourhood, which
shows the fine detail that a thin random sample cannot.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.matern import FARTHEST

LEAST_NOISE = 2e-4  # as a share of the signal's variance; with less, float32 cannot factorise
_FIRST_NOISE = 0.1
_RATE, _MOMENTUM, _MEMORY = 0.15, 0.7, 0.95  # Adam's
_PULL = 2.0  # the precision of a normal prior on the log of each column's weight
_TIMID = 0.1  # of the weights' mean squared slope, added to each one's: a weak slope moves little


@dataclass(frozen=True)
class LearnedDistance:
    projection: Array  # distances are those between the rows times this
    noise: float


def factorised(kernel: Callable[[], Array], noise: Array) -> tuple[Array, Array]:
    """The Cholesky factor of K + diag(noise); and the noise, raised if float32 needed that.

    `kernel` makes K, of which the upper triangle is read and overwritten.
    """
    while True:
        np.fill_diagonal(K := kernel(), 1 + noise)
        factor, failed = lapack.spotrf(K.T, lower=True, overwrite_a=True)
        if not failed:
            return factor, noise
        if not noise.min() < len(K):
            raise ArithmeticError("the kernel matrix is not finite")
        noise = 4 * noise


def slopes(U: Array, Y: Array, noise: Array) -> tuple[Array, float]:
    """The gradient of the log marginal likelihood of an output, at the best variance of the signal:
    with respect to the rows' places U, and to the log of the noise. All is in float32."""
    U = U - U.mean(axis=0)
    r, norms = U @ (-2 * U.T), np.einsum("ij,ij->i", U, U)
    r += norms
    r += norms[:, None]
    np.sqrt(r.clip(0, FARTHEST**2, out=r), out=r)
    decay = np.exp(-r)  # it is −k′(r) / r
    factor, noise = factorised(lambda: decay + r * decay, noise)
    inverse = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
    precision = np.matmul(inverse.T, inverse, out=r)
    alpha = precision @ Y
    along_kernel = np.dot(alpha, alpha.T * np.float32(len(Y) / ((alpha * Y).sum() or 1)))
    along_kernel -= precision
    along_noise = float(along_kernel.diagonal() @ noise) / 2
    along_kernel *= decay
    return along_kernel @ U - along_kernel.sum(axis=1, keepdims=True) * U, along_noise


def learned_distance(
    Z: Array,
    Y: Array,
    weights: Array,
    steps: int,
    size: int,
    mixing: float,
    rng: np.random.Generator,
) -> LearnedDistance:
    """A weight for each centred column of Z, from batches of `size` rows. Where `mixing` is above
    0, the weighted columns are also mixed by a matrix, learned at that share of the rate."""
    width, unit = Z.shape[1], 1 / (np.sqrt(2 * Z.var(axis=0).sum()) or 1)
    logs = np.append(np.zeros(width + 1), np.log(_FIRST_NOISE))  # each weight, all of them, noise
    mixer = np.eye(width if mixing else 0, dtype=np.float32)
    climb, climb_mixer = _Adam(), _Adam()

    def current() -> tuple[Array, float]:
        scales = (unit * np.exp(logs[:width] + logs[width])).astype(np.float32)
        return scales, float(np.exp(logs[-1]) + LEAST_NOISE)

    for step in range(steps):
        check_deadline()
        scales, noise = current()
        batch = _batch(Z, scales, size, step % 2 == 0, rng)
        V = Z[batch] * scales
        noises = np.maximum(noise / weights[batch], LEAST_NOISE)
        along_places, along_noise = slopes(V @ mixer if mixing else V, Y[batch], noises)
        along_logs = ((along_places @ mixer.T if mixing else along_places) * V).sum(axis=0)
        slope = np.append(along_logs - _PULL * logs[:width], [along_logs.sum(), along_noise])
        squares, rate = slope**2, _RATE * min(1, 2 * (1 - (step + 1) / (steps + 1)))
        squares[:width] += _TIMID * squares[:width].mean()
        logs += rate * climb(slope, squares)
        if mixing:
            slope = V.T @ along_places
            mixer += mixing * rate / np.sqrt(width) * climb_mixer(slope, np.mean(slope**2))
    scales, noise = current()
    return LearnedDistance(scales[:, None] * mixer if mixing else np.diag(scales), noise)


def _batch(Z: Array, scales: Array, size: int, near: bool, rng: np.random.Generator) -> Array:
    """Random rows: of all, or of the two batches' worth that are nearest to a random one."""
    rows = np.arange(len(Z))
    if near and len(Z) > 2 * size:
        apart = Z - Z[rng.integers(len(Z))]
        rows = np.argpartition((apart * apart) @ scales**2, 2 * size)[: 2 * size]
    return rng.choice(rows, min(size, len(rows)), replace=False)


class _Adam:
    """Its direction, for a caller who says what each slope's square is to count as."""

    def __init__(self) -> None:
        self.steps, self.mean, self.square = 0, np.zeros(()), np.zeros(())

    def __call__(self, slope: Array, square: Array) -> Array:
        self.steps += 1
        self.mean = _MOMENTUM * self.mean + (1 - _MOMENTUM) * slope
        self.square = _MEMORY * self.square + (1 - _MEMORY) * square
        size = np.sqrt(self.square / (1 - _MEMORY**self.steps) + 1e-12)
        return self.mean / (1 - _MOMENTUM**self.steps) / size
