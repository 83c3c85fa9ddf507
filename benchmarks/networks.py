"""Networks against PyTorch with fused Adam, and the tracer against autograd.

    python benchmarks/networks.py [--scale 0.02]

Both networks get the same rows, layers, batch size, constant learning rate and epochs, and are
scored on held-out rows. With --scale below 1 the data shrinks and nothing is recorded.
"""

import argparse
from itertools import pairwise

import autograd
import autograd.numpy
import numpy as np
import torch
from timing import best_of, record

from fivefold import Learner, autodiff
from fivefold.hypotheses import MLP
from fivefold.losses import CrossEntropy
from fivefold.optimizers import Adam

RATE, EPOCHS, HELD_OUT = 1e-3, 3, 5000
NETWORKS = [((64, 128, 128, 10), 128, 50_000), ((784, 256, 256, 10), 256, 30_000)]


def gaussian_rows(rows, columns, classes):
    """Labels come from a random linear rule, so there is something to learn."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    return X, (X @ rng.standard_normal((columns, classes), np.float32)).argmax(axis=1)


def train_ours(X, y, sizes, batch):
    optimizer = Adam(RATE, batch_size=batch, epochs=EPOCHS)
    return Learner(None, MLP(sizes[1:-1]), CrossEntropy(), optimizer=optimizer).fit(X, y).predict


def train_torch(X, y, sizes, batch):
    torch.manual_seed(0)
    layers = [part for a, b in pairwise(sizes) for part in (torch.nn.Linear(a, b), torch.nn.ReLU())]
    network = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(y)).split(batch):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(X[rows]), y[rows]).backward()
            optimizer.step()
    return lambda X: network(torch.from_numpy(X)).argmax(dim=1).numpy()


def network(sizes, batch, rows):
    """Seconds for an epoch, with setting up and input checks included."""
    X, y = gaussian_rows(rows + HELD_OUT, sizes[0], sizes[-1])
    figures = {}
    for side, train in (("ours", train_ours), ("peer", train_torch)):
        train(X[:batch], y[:batch], sizes, batch)
        seconds, predict = best_of(lambda train=train: train(X[:rows], y[:rows], sizes, batch))
        figures[side] = seconds / EPOCHS
        figures[f"{side}_accuracy"] = float(np.mean(predict(X[rows:]) == y[rows:]))
    return figures | {"ratio": figures["peer"] / figures["ours"]}


def chain(repeats):
    """Seconds for the gradient of 300 steps on 8 numbers: nearly all of it is tracing."""

    def total(x, tanh):
        for _ in range(300):
            x = tanh(x * 1.01 + 0.001)
        return x.sum()

    x = np.random.default_rng(0).standard_normal(8)
    ours, gradient = best_of(lambda: autodiff.grad(total)(x, np.tanh), repeats)
    peer, expected = best_of(lambda: autograd.grad(total)(x, autograd.numpy.tanh), repeats)
    np.testing.assert_allclose(gradient, expected, rtol=1e-9)
    return {"ours": ours, "peer": peer, "ratio": peer / ours}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the rows to use")
    scale = parser.parse_args().scale
    show = record if scale == 1 else print
    for sizes, batch, rows in NETWORKS:
        name = f"network {'-'.join(map(str, sizes))}"
        show("speed", name, network(sizes, batch, int(rows * scale)))
    show("speed", "autodiff chain", chain(max(1, int(50 * scale))))


if __name__ == "__main__":
    main()
