"""Whether intervals and warnings keep their word, on simulated tables whose truth is known.

`methods` gives the best possible predictions to the interval methods, with no search, so it can
afford many draws. `searches` runs the whole of `fit`, and keeps each draw's figures in a cache
folder, if one is named, so that a run can be stopped, extended or summed up again.
"""

import argparse
import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from simulations import KINDS, NOISE_COLUMN, SIZES, TRAPS
from timing import record

import fivefold as ff
from fivefold.folds import SplitDesign
from fivefold.metrics.lookup import resolve_metric
from fivefold.scoring.intervals import score_intervals
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Binary, Regression
from fivefold.tasks.numbers.conformal import fit_conformal
from fivefold.tasks.numbers.error_tails import tail_heaviness, uncertain_score_notices

LEVEL = 0.9  # of prediction intervals
WORLD, FRESH = 1_000_000, 20_000  # rows that give a true score; fewer where a model must answer


def held_out(kind, frame, predictions):
    def column(name, otherwise=None):
        return frame[name].to_numpy() if name in frame.columns else otherwise

    task = Regression() if kind.metric == "rmse" else Binary()
    design = SplitDesign(
        np.zeros(len(frame), int), column("group", np.arange(len(frame))), column("time")
    )
    return HeldOutPredictions(
        task, Targets(column("y"), column("w")), predictions, design.bootstrap_cluster_ids()
    )


def judged(name, score, truth):
    if score["value"] is None:
        return {}
    return {
        name: score["low"] <= truth <= score["high"],
        f"{name} width": score["high"] - score["low"],
    }


def predicted(bounds, held, frame):
    """Coverage by weight: of all rows, then in each fifth of the predictions and of a column."""
    y, weights = held.targets.y, held.targets.weights
    inside = (bounds[:, 0] <= y) & (y <= bounds[:, 1])
    orders = np.argsort(held.predictions), np.argsort(frame[NOISE_COLUMN].to_numpy())
    fifths = [rows for order in orders for rows in np.array_split(order, 5)]
    return {
        "prediction": np.average(inside, weights=weights),
        "prediction width": np.average(np.diff(bounds)[:, 0], weights=weights),
        "fifths": [np.average(inside[rows], weights=weights[rows]) for rows in fifths],
    }


def rows_of(frame):
    names = [name for name in frame.columns if name.startswith("x")]
    return Rows(tuple(Column(name, "number") for name in names), frame[names].to_numpy())


def methods(kind, sizes, draws):
    """For each size, each draw's figures."""
    rng, metric = np.random.default_rng(0), resolve_metric(kind.metric)
    truth = held_out(kind, *kind.table(rng, WORLD)).score(metric)
    fresh, expected = kind.table(rng, FRESH // 2)
    new = held_out(kind, fresh, expected)

    def one(rows):
        frame, best = kind.table(rng, rows * 4 // 5)
        train, test = held_out(kind, frame, best), held_out(kind, *kind.table(rng, rows // 5))
        test = HeldOutPredictions(**vars(test) | {"tail_heaviness": tail_heaviness(train)})
        found = {
            "warnings": [notice.code for notice in uncertain_score_notices(train, test, metric)]
        }
        for name, held in (("test", test), ("estimate", train)):
            if np.ptp(held.targets.y):
                found |= judged(name, score_intervals(held, [metric])[metric.name], truth)
        if not train.task.class_count:
            conformal = fit_conformal(rows_of(frame), train.targets, best)
            found |= predicted(conformal(rows_of(fresh), expected, LEVEL), new, fresh)
        return found

    return {rows: [one(rows) for _ in range(draws)] for rows in sizes}


def search(kind, rows, seed, trials):
    rng, metric = np.random.default_rng([seed, rows]), resolve_metric(kind.metric)
    frame, fresh = kind.table(rng, rows)[0], kind.table(rng, FRESH * kind.fresh)[0]
    model = ff.fit(frame, "y", metric=metric, trials=trials, threads=1, **kind.options)
    answers = model.predict_proba(fresh)[:, 1] if model.classes else model.predict(fresh)
    new, summary = held_out(kind, fresh, answers), model.summary
    truth = new.score(metric)
    found = {"loss": 1 - truth if metric.higher_is_better else truth}
    found |= {"warnings": [warning["code"] for warning in summary["warnings"]]}
    found |= judged("test", summary["test"]["scores"][metric.name], truth)
    found |= judged("estimate", summary["estimate"], truth)
    if not model.classes:
        some = fresh[: FRESH // 4]
        found |= predicted(model.predict_interval(some, LEVEL), new[: len(some)], some)
    return found


def searches(cache, name, rows, draws, trials):
    for seed in range(draws):
        path = cache / f"{name} {rows} {trials} {seed}.json"
        if not path.exists():
            path.write_text(json.dumps(search((KINDS | TRAPS)[name], rows, seed, trials)))
        yield json.loads(path.read_text())


def summed_up(draws):
    """Means over the draws; widths are medians. A score that is called uncertain is excused."""
    draws, figures = list(draws), {}
    sure = [draw for draw in draws if "uncertain_score" not in draw["warnings"]]
    for name in ("test", "estimate", "prediction", "fifths", "loss"):
        counted = sure if name in ("test", "estimate") else draws
        if values := [draw[name] for draw in counted if name in draw]:
            figures[name] = np.mean(values, axis=0).round(4).tolist()
        if widths := [draw[f"{name} width"] for draw in draws if f"{name} width" in draw]:
            figures[f"{name} width"] = round(float(np.median(widths)), 5)
    codes = [code for draw in draws for code in set(draw["warnings"])]
    rates = {code: codes.count(code) / len(draws) for code in sorted(codes)}
    return {"draws": len(draws), **figures, "warnings": rates}


def main(arguments, cache):
    for name in arguments.kinds:
        if "methods" in arguments.parts and name in KINDS:
            for rows, draws in methods(KINDS[name], arguments.sizes, arguments.draws).items():
                record("honesty", f"methods, {name}, {rows}", summed_up(draws))
        if "searches" not in arguments.parts:
            continue
        for rows, count in zip(SIZES, arguments.searches, strict=True):
            count *= (KINDS | TRAPS)[name].more if rows == SIZES[0] else 1
            if rows in arguments.sizes and (name in KINDS or rows == SIZES[1]):
                found = summed_up(searches(cache, name, rows, count, arguments.trials))
                if rows == SIZES[0] and arguments.longer:
                    short, long = (
                        summed_up(searches(cache, name, rows, arguments.longer, trials))["loss"]
                        for trials in (arguments.trials, 4 * arguments.trials)
                    )
                    found |= {"longer": arguments.longer, "longer loss": long / short}
                record("honesty", f"searches, {name}, {rows}", found | {"trials": arguments.trials})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["methods", "searches"])
    parser.add_argument("--kinds", nargs="+", default=[*KINDS, *TRAPS], choices=[*KINDS, *TRAPS])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, choices=SIZES)
    parser.add_argument("--draws", type=int, default=200, help="of each cell, with no search")
    parser.add_argument("--searches", nargs=3, type=int, default=[10, 10, 2], help="for each size")
    parser.add_argument("--trials", type=int, default=2)
    parser.add_argument("--longer", type=int, default=4, help="draws with four times the trials")
    parser.add_argument("--cache", type=Path, help="a folder; empty it when fivefold changes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as scratch:
        main(arguments, arguments.cache or Path(scratch))
