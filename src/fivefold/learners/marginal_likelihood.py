"""Learns a kernel's distance metric by maximising a Gaussian process's marginal likelihood
(Rasmussen and Williams, chapter 5).

The marginal likelihood of a few hundred rows is cheap to compute, and so is its gradient, so Adam
maximises it on minibatches (Chen and others, 2020). Every second batch is drawn from one row's
neighbourhood, which shows the fine detail that a sparse random sample misses.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.matern import MAX_SCALED_DISTANCE

MIN_NOISE_VARIANCE = 2e-4  # relative to the signal's; with less, float32 Cholesky fails
_INITIAL_NOISE_VARIANCE = 0.1
_ADAM_LEARNING_RATE = 0.15
_ADAM_BETA1 = 0.7
_ADAM_BETA2 = 0.95
_LOG_WEIGHT_PRIOR_PRECISION = 2.0  # of a normal prior on the log of each column's weight
# This share of the column weights' mean squared gradient is added to each weight's squared
# gradient, so that Adam takes only small steps where a gradient is weak.
_WEAK_GRADIENT_DAMPING = 0.1


@dataclass(frozen=True)
class LearnedDistance:
    projection: Array  # distances are measured between the rows of Z @ projection
    noise_variance: float


def cholesky_with_jitter(kernel: Callable[[], Array], noise: Array) -> tuple[Array, Array]:
    """Returns the Cholesky factor of K + diag(noise), and the noise that was used.

    The noise is increased until the factorisation succeeds in float32. `kernel` builds K, whose
    upper triangle is read and overwritten.
    """
    while True:
        np.fill_diagonal(K := kernel(), 1 + noise)
        factor, failed = lapack.spotrf(K.T, lower=True, overwrite_a=True)
        if not failed:
            return factor, noise
        if not noise.min() < len(K):
            raise ArithmeticError("the kernel matrix is not finite")
        noise = 4 * noise


def log_likelihood_gradients(U: Array, Y: Array, noise: Array) -> tuple[Array, float]:
    """Returns the gradients of the log marginal likelihood per output, with respect to the rows'
    coordinates U and to the log of the noise.

    The signal variance is set to its maximum-likelihood value. All arithmetic is in float32.
    """
    U = U - U.mean(axis=0)
    r, norms = U @ (-2 * U.T), np.einsum("ij,ij->i", U, U)
    r += norms
    r += norms[:, None]
    np.sqrt(r.clip(0, MAX_SCALED_DISTANCE**2, out=r), out=r)
    decay = np.exp(-r)  # equals −k′(r) / r
    factor, noise = cholesky_with_jitter(lambda: decay + r * decay, noise)
    inverse = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
    precision = np.matmul(inverse.T, inverse, out=r)
    alpha = precision @ Y
    along_kernel = np.dot(alpha, alpha.T * np.float32(len(Y) / ((alpha * Y).sum() or 1)))
    along_kernel -= precision
    along_noise = float(along_kernel.diagonal() @ noise) / 2
    along_kernel *= decay
    return along_kernel @ U - along_kernel.sum(axis=1, keepdims=True) * U, along_noise


def learn_distance(
    Z: Array,
    Y: Array,
    weights: Array,
    steps: int,
    size: int,
    mixing: float,
    rng: np.random.Generator,
) -> LearnedDistance:
    """Learns a weight for each centred column of Z, from batches of `size` rows.

    If `mixing` is above 0, a matrix that mixes the weighted columns is also learned, at `mixing`
    times the learning rate.
    """
    width, unit = Z.shape[1], 1 / (np.sqrt(2 * Z.var(axis=0).sum()) or 1)
    # The logs of each column's weight, of a scale that all columns share, and of the noise.
    logs = np.append(np.zeros(width + 1), np.log(_INITIAL_NOISE_VARIANCE))
    mixer = np.eye(width if mixing else 0, dtype=np.float32)
    adam, mixer_adam = _Adam(), _Adam()

    def current() -> tuple[Array, float]:
        scales = (unit * np.exp(logs[:width] + logs[width])).astype(np.float32)
        return scales, float(np.exp(logs[-1]) + MIN_NOISE_VARIANCE)

    for step in range(steps):
        check_deadline()
        scales, noise = current()
        batch = _sample_batch_indices(Z, scales, size, step % 2 == 0, rng)
        V = Z[batch] * scales
        noises = np.maximum(noise / weights[batch], MIN_NOISE_VARIANCE)
        along_coordinates, along_noise = log_likelihood_gradients(
            V @ mixer if mixing else V, Y[batch], noises
        )
        along_logs = ((along_coordinates @ mixer.T if mixing else along_coordinates) * V).sum(
            axis=0
        )
        slope = np.append(
            along_logs - _LOG_WEIGHT_PRIOR_PRECISION * logs[:width], [along_logs.sum(), along_noise]
        )
        squares, rate = slope**2, _ADAM_LEARNING_RATE * min(1, 2 * (1 - (step + 1) / (steps + 1)))
        squares[:width] += _WEAK_GRADIENT_DAMPING * squares[:width].mean()
        logs += rate * adam(slope, squares)
        if mixing:
            slope = V.T @ along_coordinates
            mixer += mixing * rate / np.sqrt(width) * mixer_adam(slope, np.mean(slope**2))
    scales, noise = current()
    return LearnedDistance(scales[:, None] * mixer if mixing else np.diag(scales), noise)


def _sample_batch_indices(
    Z: Array, scales: Array, size: int, near: bool, rng: np.random.Generator
) -> Array:
    """Returns `size` random row indices. If `near`, they are drawn from the 2 × `size` rows nearest
    to a random row."""
    rows = np.arange(len(Z))
    if near and len(Z) > 2 * size:
        apart = Z - Z[rng.integers(len(Z))]
        rows = np.argpartition((apart * apart) @ scales**2, 2 * size)[: 2 * size]
    return rng.choice(rows, min(size, len(rows)), replace=False)


class _Adam:
    """Computes Adam's step direction from a gradient and a caller-supplied squared gradient."""

    def __init__(self) -> None:
        self.steps, self.first_moment, self.second_moment = 0, np.zeros(()), np.zeros(())

    def __call__(self, slope: Array, square: Array) -> Array:
        self.steps += 1
        self.first_moment = _ADAM_BETA1 * self.first_moment + (1 - _ADAM_BETA1) * slope
        self.second_moment = _ADAM_BETA2 * self.second_moment + (1 - _ADAM_BETA2) * square
        size = np.sqrt(self.second_moment / (1 - _ADAM_BETA2**self.steps) + 1e-12)
        return self.first_moment / (1 - _ADAM_BETA1**self.steps) / size
