"""Our searches against the peers': the same answers first, then the time and the memory.

python benchmarks/speed.py [WORKLOAD[:TABLE] ...] [--scale 10] [--data DATA] [--brief]

`product` is our time over that of the dominant matrix product alone: 1 is the machine's limit.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

import numpy as np
from sklearn import cluster, linear_model, neighbors
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from timing import best_of, record, with_peak

import fivefold as ff
from fivefold.features import Standardize
from fivefold.losses import CrossEntropy
from fivefold.penalties import L1, L2

FOLDS = KFold(5, shuffle=True, random_state=0)
MOST_LEVELS = 100


@dataclass
class Race:
    """`difference(our result, the peer's)` must be within `tolerance` before anything is timed."""

    X: np.ndarray
    ours: Callable
    peer: Callable
    difference: Callable
    tolerance: float
    product: Callable | None = None  # gives seconds
    peer_share: float = 1.0  # of the job; below 1, the peer's time is extrapolated
    peer_did: str = ""


def tall(scale):
    rng, rows = np.random.default_rng(0), int(100_000 * scale)
    X = rng.standard_normal((rows, 100))
    X[:, 1:] += 0.7 * X[:, :-1]
    w = rng.standard_normal(100) * (rng.random(100) < 0.3)
    return X, X @ w + 3 * rng.standard_normal(rows)


def signs(scale):
    X, y = tall(scale)
    return X, y > 0


def wide(scale):
    rng, rows, columns = np.random.default_rng(0), int(500 * scale), int(20_000 * min(scale, 1))
    X = rng.standard_normal((max(rows, 50), columns))
    X[:, 1:] += 0.7 * X[:, :-1]
    return X, X[:, :: columns // 20][:, :20] @ rng.standard_normal(20) + rng.standard_normal(len(X))


def cloud(scale, rows=20_000):
    X = np.random.default_rng(0).standard_normal((int(rows * scale), 32)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] > 0


def real(data, name):
    """A table as z-scores of its numbers and one-hot categories, without names and texts."""
    import pandas as pd
    from shared_tables import tables

    [table] = tables(data, [name], folders=("tables", "large"))
    frame = pd.concat([table.train, table.test])
    X = frame.drop(columns=table.target)
    names = [c for c in X.select_dtypes(exclude="number") if X[c].nunique() > MOST_LEVELS]
    X = pd.get_dummies(X.drop(columns=names), dtype=float)
    X = ((X - X.mean()) / X.std()).fillna(0)
    y = frame[table.target].to_numpy()
    y = y if table.task == "regression" else np.unique(y, return_inverse=True)[1]
    return np.ascontiguousarray(X, float), y


def relative(ours, theirs):
    return float(np.max(np.abs(ours / theirs - 1)))


def gram_seconds(X):
    return best_of(lambda: X.T @ X)[0]


def pass_seconds(X, outputs):
    """The time of the two float32 products that give scores and gradients."""
    X, W = X.astype(np.float32), np.ones((outputs, X.shape[1]), np.float32)
    return best_of(lambda: W @ X.T @ X)[0]


def distance_seconds(X, pairs):
    """The time to multiply out so many pairs of rows, from that of blocks that fit the cache."""
    A, B = X[:1024].astype(np.float32), X[-2048:].astype(np.float32)
    out = np.empty((len(A), len(B)), np.float32)
    return best_of(lambda: np.matmul(A, B.T, out=out), 30)[0] * pairs / out.size


def ridge(X, y, brief, features=None):
    """RidgeCV scores by leaving one out, so answers are checked against Ridge on our folds."""
    strengths = np.logspace(-8, 0, 50)
    candidates = [ff.Learner(features and features(), penalty=L2(s)) for s in strengths]
    step = 10 if brief and X.size > 2e7 else 1  # its time grows at least as fast as the rows

    def difference(chosen, _):
        train, held = next(FOLDS.split(X))
        Z = (X - X[train].mean(axis=0)) / X[train].std(axis=0) if features else X
        Y = np.tile(y[train, None], 8)
        fitted = linear_model.Ridge(strengths[::7] * len(train)).fit(Z[train], Y)
        errors = np.mean((fitted.predict(Z[held]) - y[held, None]) ** 2, axis=0)
        return relative(chosen.scores[::7, 0], errors)

    return Race(
        X,
        lambda: ff.select(candidates, X, y, FOLDS, "mse"),
        lambda: linear_model.RidgeCV(strengths * len(y) / step).fit(X[::step], y[::step]),
        difference,
        1e-6,
        lambda: gram_seconds(X),
        peer_share=1 / step,
        peer_did="a tenth of the rows",
    )


def lasso_alphas(X, y, count, span):
    """scikit-learn's grid: down from the weakest strength that zeroes every weight."""
    return np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, span, count)


def lasso(X, y, brief):
    """LassoCV stops early by default. It is timed so, but answers are held to a patient one."""
    alphas = lasso_alphas(X, y, 100, 1e-3)
    checked = list(FOLDS.split(X))[: 1 if brief else None]
    patient = linear_model.LassoCV(alphas=alphas, cv=checked, tol=1e-8, max_iter=100_000)
    candidates = [ff.Learner(penalty=L1(2 * alpha)) for alpha in alphas]
    return Race(
        X,
        lambda: ff.select(candidates, X, y, FOLDS, "mse"),
        lambda: linear_model.LassoCV(alphas=alphas, cv=FOLDS).fit(X, y),
        lambda chosen, _: relative(
            chosen.scores[:, : len(checked)], patient.fit(X, y).mse_path_.reshape(len(alphas), -1)
        ),
        5e-3,
        lambda: gram_seconds(X),
    )


def duality_gap(X, y, w, alpha):
    """Of the lasso with an intercept, as a share of the objective at zero."""
    X, y = X - X.mean(axis=0), y - y.mean()
    residual = y - X @ w
    dual = residual * min(1, alpha * len(y) / np.abs(X.T @ residual).max())
    gap = residual @ residual + 2 * alpha * len(y) * np.abs(w).sum() - 2 * dual @ y + dual @ dual
    return gap / (y @ y)


def wide_lasso(X, y, brief, gap=1e-6):
    """skglm gets the loosest tolerance at which it reaches `gap`; ours must reach it too."""
    from skglm import Lasso

    alphas = lasso_alphas(X, y, 50, 1e-2)
    candidates = [ff.Learner(penalty=L1(2 * alpha)) for alpha in alphas]
    splits = list(FOLDS.split(X))

    def path(rows, tolerance):
        Z = np.asfortranarray(X[rows])
        return Lasso(tol=tolerance).path(Z, y[rows], alphas, return_n_iter=False)[1]

    def worst_gap(W):
        Z, target = X[splits[0][0]], y[splits[0][0]]
        return max(duality_gap(Z, target, W[:, i], alphas[i]) for i in range(0, 50, 7))

    tolerances = 10.0 ** -np.arange(4, 12)
    tolerance = next(t for t in tolerances if worst_gap(path(splits[0][0], t)[:-1]) <= gap)

    def peer():
        errors = []
        for train, held in splits[: 1 if brief else None]:
            W = path(train, tolerance)
            errors.append(np.mean((X[held] @ W[:-1] + W[-1] - y[held, None]) ** 2, axis=0))
        if not brief:
            Lasso(alphas[np.mean(errors, axis=0).argmin()], tol=tolerance).fit(X, y)
        return np.transpose(errors)

    def difference(chosen, errors):
        reached = duality_gap(X, y, chosen.best.coef_, alphas[chosen.best_index]) <= gap
        return relative(chosen.scores[:, : errors.shape[1]], errors) if reached else np.inf

    return Race(
        X,
        lambda: ff.select(candidates, X, y, FOLDS, "mse"),
        peer,
        difference,
        5e-3,
        lambda: best_of(lambda: y @ X)[0] * 4 * len(alphas),  # one Xᵀr for each strength and fold
        peer_share=1 / 5 if brief else 1,
        peer_did="one fold's path",
    )


def logistic(X, y, brief):
    splits, Cs = list(FOLDS.split(X)), np.logspace(-4, 2, 20)
    strengths = 1 / (2 * len(splits[0][0]) * Cs)
    candidates = [ff.Learner(loss=CrossEntropy(), penalty=L2(s)) for s in strengths]
    settings = {"solver": "newton-cholesky", "tol": 1e-6}
    classes = len(np.unique(y))
    whole = X.size <= (6e6 if brief else 2e7) and classes == 2

    def all_folds():
        peer = linear_model.LogisticRegressionCV(
            Cs=Cs, cv=splits, scoring="neg_log_loss", use_legacy_attributes=False, **settings
        )
        return -peer.set_params(l1_ratios=(0,)).fit(X, y).scores_[:, 0].T

    def one_fold():
        (train, held), losses = splits[0], []
        Z, peer = X[train], linear_model.LogisticRegression(warm_start=True, **settings)
        for C in Cs:
            peer.set_params(C=C).fit(Z, y[train])
            losses.append([log_loss(y[held], peer.predict_proba(X[held]))])
        return np.array(losses)

    return Race(
        X,
        lambda: ff.select(candidates, X, y, FOLDS, "log_loss"),
        all_folds if whole else one_fold,
        lambda chosen, losses: relative(chosen.scores[:, : losses.shape[1]], losses),
        1e-3,
        lambda: pass_seconds(X, len(Cs) * (classes if classes > 2 else 1)) * 4,  # a pass a fold
        peer_share=1 if whole else 1 / 5,
        peer_did="one fold's warm-started path",
    )


def knn(X, y, brief):
    ks, splits = list(range(1, 50, 2)), list(FOLDS.split(X))
    candidates = [ff.KNNClassifier(k) for k in ks]
    whole = not brief and len(X) <= 20_000 and X.shape[1] <= 32
    tried, cv = (slice(None), splits) if whole else (slice(12, 13), splits[:1])

    def peer():
        grid = {"n_neighbors": ks[tried]}
        search = GridSearchCV(neighbors.KNeighborsClassifier(), grid, cv=cv, refit=whole)
        return search.fit(X, y).cv_results_["mean_test_score"]

    # Where distances tie we share the vote and scikit-learn goes by row order.
    ties = len(np.unique(X[:, 0])) < len(X) / 2
    return Race(
        X,
        lambda: ff.select(candidates, X, y, FOLDS, "accuracy"),
        peer,
        lambda chosen, scores: np.abs(chosen.scores[tried, : len(cv)].mean(axis=1) - scores).max(),
        1e-2 if ties else 1e-3,
        lambda: distance_seconds(X, 0.8 * len(X) ** 2),
        peer_share=1 if whole else 1 / 125,
        peer_did="k = 25 on one fold",
    )


def exact_neighbours(X, y, brief):
    import faiss

    X = X.astype(np.float32)

    def peer():
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return index.search(X, 10)[0]

    return Race(
        X,
        lambda: ff.KNNRegressor(10).fit(X, y).kneighbors(X)[0],
        peer,
        lambda distances, squared: np.abs(distances**2 - squared).max() / squared.max(),
        1e-3,
        lambda: distance_seconds(X, len(X) ** 2),
    )


def kmeans(X, y, brief, steps=30):
    settings = {"init": X[:64].copy(), "n_init": 1, "max_iter": steps, "tol": 0}
    return Race(
        X,
        lambda: ff.KMeans(64, **settings).fit(X),
        lambda: cluster.KMeans(64, **settings).fit(X),
        lambda ours, peer: relative(ours.inertia_, peer.inertia_),
        1e-3,
        lambda: distance_seconds(X, steps * 64 * len(X)),
    )


def ridge_standardized(X, y, brief):
    return ridge(X, y, brief, Standardize)


SYNTHETIC = {
    ridge: tall,
    ridge_standardized: tall,
    lasso: tall,
    wide_lasso: wide,
    logistic: signs,
    knn: cloud,
    exact_neighbours: cloud,
    kmeans: lambda scale: cloud(scale, 200_000),
}
REAL = {
    logistic: ("adult", "bank_marketing", "telco_churn", "credit_g", "spambase", "letter"),
    ridge: ("adult", "california_housing", "diamonds", "ames"),
    lasso: ("adult", "california_housing", "diamonds", "ames"),
    knn: ("adult", "letter"),
    exact_neighbours: ("california_housing", "letter"),
}


def run(name, race, patience):
    """Each side is repeated for about `patience` seconds."""
    seconds, (megabytes, ours) = best_of(lambda: with_peak(race.ours), repeats=1)
    peer = best_of(race.peer, repeats=1)
    difference = float(race.difference(ours, peer[1]))
    if not difference <= race.tolerance:
        raise SystemExit(f"{name}: our answers differ from the peer's by {difference:.2g}")
    if seconds < 15:  # else the first run stands: starting cold cost it little
        seconds = best_of(race.ours, 20, patience)[0]
        megabytes = with_peak(race.ours)[0] if seconds < patience else megabytes
    again = peer[0] if peer[0] > patience else best_of(race.peer, 20, patience)[0]
    theirs = min(peer[0], again) / race.peer_share
    figures = {"ours": seconds, "peer": theirs, "ratio": theirs / seconds, "difference": difference}
    figures |= {"input_mb": race.X.nbytes / 1e6, "peak_mb": megabytes}
    figures |= {"product": seconds / race.product()} if race.product else {}
    figures |= {"peer_extrapolated_from": race.peer_did} if race.peer_share < 1 else {}
    record("speed", name, figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(w.__name__ for w in SYNTHETIC))
    parser.add_argument("--scale", type=float, default=1, help="times the rows")
    parser.add_argument("--data", help="run on the real tables in DATA instead")
    parser.add_argument("--brief", action="store_true", help="slow peers do a part of the job")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    table, jobs = cache(lambda name: real(options.data, name)), {}
    for workload, source in SYNTHETIC.items():
        name = workload.__name__
        if options.data:
            for each in REAL.get(workload, ()):
                jobs[f"{name}:{each}"] = f"{name} on {each}", workload, partial(table, each)
        else:
            title = name if options.scale == 1 else f"{name} x{options.scale:g}"
            jobs[name] = title, workload, partial(source, options.scale)
    asked = options.workloads or list(jobs)
    chosen = {word: [key for key in jobs if word in (key, key.split(":")[0])] for word in asked}
    if unknown := [word for word in asked if not chosen[word]]:
        parser.error(f"no such workload: {', '.join(unknown)}. There are {', '.join(jobs)}.")
    for key in chain.from_iterable(chosen.values()):
        title, workload, rows = jobs[key]
        X, y = rows()
        if workload is not wide_lasso:  # so that no timed run compiles a kernel
            workload(X[:1000], y[:1000], True).ours()
        run(
            title,
            workload(X, y, options.short_description),
            1.5 if options.short_description else 6,
        )


if __name__ == "__main__":
    main()
