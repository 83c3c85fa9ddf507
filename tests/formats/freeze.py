"""Makes the files of version_3/, which hold every stored type, and records what they answer.

    PYTHONPATH=tests python tests/formats/freeze.py

Once a format is released its files must stay as they are: first point `FOLDER` at a new version's.
"""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import polars as pl
from answers import answers
from lifetimes import customers
from shops import shop

import fivefold as ff
from fivefold import features, hypotheses, losses, optimizers, penalties
from fivefold.forecasting.pipeline import WeightedPretrained
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.series.chronos import Chronos
from fivefold.tuning.families import FAMILIES

FIRST = Path(__file__).resolve().parent / "version_1"
FOLDER = FIRST.with_name("version_3")
WORDS = ["[UNK]", "good", "bad", "quick", "slow", "kind", "rude", "staff", "food", "wine", "room"]
JOURNAL = {"target": "y", "families": "linear,knn", "folds": 2, "drop": ["note", "kind", "size"]}
rng = np.random.default_rng(0)


def plain(count=120):
    """Columns of each kind, and a target for each task."""
    a, b = rng.standard_normal((2, count)).round(2)
    colour = rng.choice(["red", "green", "blue"], count)
    notes = [" ".join(rng.choice(WORDS[1:], 5)) for _ in range(count)]
    y = 2 * a + b * b + (colour == "red") + np.array(["good" in note for note in notes])
    y += 0.3 * rng.standard_normal(count)
    table = pl.DataFrame({"a": a, "b": b, "colour": colour, "note": notes})
    targets = {
        "amount": np.exp(y / 3),
        "other": a + rng.standard_normal(count),
        "flag": np.where(y > 2, "yes", "no"),
        "grade": np.array(["low", "middle", "top"])[np.digitize(y, [1, 3])],
    }
    return {name: table.with_columns(y=values) for name, values in targets.items()}


def written(count=80):
    """A column for each reader of cells."""
    spellings = {
        "open": lambda n: ["true", "false"][n % 2],
        "price": lambda n: f"${n},250.50",
        "mass": lambda n: f"{n}.5 kg",
        "dose": lambda n: f"{n}.5" if n % 5 else "<0.8",
        "wait": lambda n: f"{n % 9}h {n}m",
        "clock": lambda n: f"{n % 24:02}:{n:02}",
        "day": lambda n: f"2024-{n % 12 + 1:02}-{n % 28 + 1:02}",
        "start_date": lambda n: str(45300 + n),
        "place": lambda n: f"({n}.25, -{n % 7}.5)",
        "modes": lambda n: ";".join(rng.choice(["bus", "tram", "walk", "car"], n % 3 + 1, False)),
        "device": lambda n: f"{rng.choice(['Larch', 'Oak', 'Elm'])},M{n % 7},{2 ** (n % 5)}GB",
    }
    numbers = rng.integers(1, 60, (len(spellings), count))
    columns = {
        name: [spell(int(n)) for n in own]
        for (name, spell), own in zip(spellings.items(), numbers, strict=True)
    }
    return pl.DataFrame(columns).with_columns(y=numbers.mean(axis=0))


def ratings(count=2400):
    """Users and items whose tastes multiply, and two categories that only count together."""
    (user, item), (left, right) = rng.integers(0, 50, (2, count)), rng.integers(0, 3, (2, count))
    y = np.where((user + item) % 2, 1.0, -1.0) + (left == right) + rng.normal(0, 0.1, count)
    named = {"user": user, "item": item, "left": left, "right": right}
    return pl.DataFrame({name: [f"v{n}" for n in own] for name, own in named.items()} | {"y": y})


def uneven(count=600):
    """One shop's rows are far harder to predict than the rest."""
    a, shop = rng.standard_normal(count), rng.choice(["north", "south", "west"], count)
    noise = np.where(shop == "west", 3, 0.1) * rng.standard_normal(count)
    return pl.DataFrame({"a": a, "shop": shop, "y": 3 * a + noise})


def people(count=150):
    """Levels and labels that are stored as hashes."""
    emails = [f"person{n}@example.com" for n in range(6)]
    who = rng.integers(0, 6, count)
    copied = [";".join(rng.choice(emails, n % 3 + 1, False)) for n in range(count)]
    y = who + 3 * np.array([emails[0] in one for one in copied]) + rng.normal(0, 0.2, count)
    return pl.DataFrame({"email": [emails[n] for n in who], "cc": copied, "y": y})


def wide():
    """More numbers than rows."""
    X = rng.standard_normal((40, 500)).round(1)
    return pl.DataFrame(X, [f"x{n}" for n in range(500)]).with_columns(y=X[:, 0] + X[:, 1] / 3)


def write_text_encoder(folder):
    """One that looks up three numbers for each word."""
    folder.mkdir()
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    network = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        encoder (int64[n, m] input_ids) => (float[n, m, 3] states) {
            states = Gather(vectors, input_ids)
        }""")
    vectors = rng.standard_normal((len(WORDS), 3), np.float32)
    network.graph.initializer.append(onnx.numpy_helper.from_array(vectors, "vectors"))
    onnx.save(network, folder / "model.onnx")


def write_shop(folder):
    """With a path of each kind, and enough features that they are screened."""
    buyers, tables = shop(25, 100)
    folder.mkdir()
    for name, table in (tables | {"customers": buyers}).items():
        table.write_csv(folder / f"{name}.csv")
    return folder


def model(table, family="linear", settings=None, target="y", drop=("note",), **options):
    """One trial of a family, with these settings in place of its first."""
    table = table.drop(drop, strict=False)
    own = FAMILIES[family if isinstance(family, str) else "linear"]
    usual = own.portfolio
    with patch.object(own, "portfolio", lambda stats: [usual(stats)[0] | (settings or {})]):
        options = {"trials": 1, "folds": 2, "blend": False} | options
        fitted = ff.fit(table, target, families=family, **options)
    return fitted, table.drop(target).head(4).to_dicts()


def models():
    amount, other, flag, grade = plain().values()
    small = {"units": 4, "epochs": 8}
    yield "cells", model(written(), date_format="excel")
    yield "ngrams", model(flag, settings={"knots": 4, "characters": 0}, drop=(), blend=True)
    yield "costs", model(grade, "knn", costs={"top": 5, "middle": 1, "low": 1}, drop=())
    yield "radial", model(grade, "basis")
    yield "polynomial", model(amount, "basis", {"basis": "polynomial"}, quantiles=[0.1, 0.9])
    yield "trees", model(amount, "trees", {"leaves": 2, "categories": "rates"}, loss="gamma")
    yield "additive", model(amount, "additive", loss="tweedie", monotonic={"a": 1})
    yield "kernel", model(flag, "kernel")
    yield "network", model(amount, "mlp", small | {"kind": "close", "waves": 0.3})
    yield "own_loss", model(other, loss=lambda s, y: np.maximum(4 * (y - s), s - y))
    yield "own_family", model(other, ff.Learner(features.Standardize()))
    yield "several", model(amount.with_columns(z=other["y"]), target=["y", "z"])
    yield "ratings", model(ratings(), "mlp", small | {"kind": "gentle", "crosses": 2})
    yield "segments", model(uneven())
    yield "people", model(people())
    yield "screen", model(wide())
    dated = amount.with_columns(day=np.datetime64("2024-01-01") + np.arange(len(amount)))
    with patch("fivefold.tuning.recency._HALF_LIFE_NO_TREND_PAIRS", [(0.3, True)]):
        rows = [
            {"a": None, "b": 1.0, "colour": "red", "day": day}
            for day in ("2024-06-01", "2040-01-01")
        ]
        yield "later", (model(dated)[0], rows)

    lives = customers()[0].rename({"tenure": "y"})
    yield "survival", model(lives, "trees", {"leaves": 2}, event="churned", blend=True)

    options = {"within": "14d", "where": "total > 5", "related": write_shop(Path("shop"))}
    buyers = pl.read_csv("shop/customers.csv")
    fitted = ff.fit(buyers, "orders", families="linear", trials=1, folds=2, **options)
    yield "related", (fitted, buyers.head(4).to_dicts())

    write_text_encoder(Path("encoder"))
    nearby = replace(
        PretrainedEncoder.from_name_or_folder("encoder"), name="encoder"
    )  # no absolute path
    with patch.object(PretrainedEncoder, "from_name_or_folder", lambda given: nearby):
        yield "vectors", model(flag, settings={"characters": 0}, drop=(), text_encoder="encoder")


def forecasters():
    days = np.datetime64("2024-01-01") + np.arange(60).astype("timedelta64[D]")
    months = (np.datetime64("2020-01") + np.arange(40).astype("timedelta64[M]")).astype(days.dtype)
    calendars = {"daily": days, "business": days[np.is_busday(days)], "monthly": months}
    calendars["twice_monthly"] = np.sort(np.concatenate([months, months + np.timedelta64(14, "D")]))
    for name, dates in calendars.items():
        table = pl.DataFrame({"date": dates, "y": 20 + rng.standard_normal(len(dates)).cumsum()})
        yield name, (ff.forecast(table, "y", time="date", horizon=3, families="ets", trials=1), [])
    yield "demand", (fitted := demand(series=["store", "item"], holidays="US", totals=True))
    named = WeightedPretrained(Chronos("amazon/chronos-2", "0" * 40, "0" * 64), 0.5, 0.5)
    yield (
        "chronos",
        (replace(fitted[0], _pipeline=replace(fitted[0]._pipeline, pretrained=named)), []),
    )


def demand(**options):
    """With rows of the days ahead."""
    day, k = np.tile(np.arange(63), 4), np.arange(4).repeat(63)
    offer = rng.random(len(day)) < 0.2
    dates = (np.datetime64("2024-05-06") + day.astype("timedelta64[D]")).astype(str)
    table = pl.DataFrame({"store": k // 2, "item": k % 2, "date": dates, "offer": offer})
    table = table.with_columns(y=rng.poisson((20 + 10 * k + 20 * offer) * (day % 7 < 6)))
    options |= {
        "time": "date",
        "horizon": 3,
        "known": "offer",
        "families": "linear,ets",
        "trials": 2,
    }
    fitted = ff.forecast(table.filter(day < 60), "y", journal="demand.journal", **options)
    Path("demand.journal.lock").unlink(missing_ok=True)
    return fitted, table.filter(day >= 60).drop("y").to_dicts()


def learners():
    X = rng.standard_normal((30, 2)).round(2)
    y, labels = np.exp(X[:, 0] / 2), X[:, 1] > 0
    numbers = {
        "analytic": ff.Learner([features.Standardize(), features.Function(), ff.PCA(2)]),
        "newton": ff.Learner(ff.KMeans(3), None, losses.Poisson(), penalties.L1()),
        "lbfgs": ff.Learner(loss=losses.Quantile(0.8), penalty=penalties.ElasticNet()),
        "descent": ff.Learner(
            loss=losses.Huber(), optimizer=optimizers.GradientDescent(optimizers.StepDecay(0.5))
        ),
        "sgd": ff.Learner(optimizer=optimizers.SGD(optimizers.InverseTimeDecay(), epochs=3)),
        "adam": ff.Learner(
            hypothesis=hypotheses.MLP((3,)),
            optimizer=optimizers.Adam(optimizers.ExponentialDecay(), epochs=3),
        ),
        "random": ff.Learner(loss=losses.Absolute(), optimizer=optimizers.RandomSearch(5, 5)),
        "neighbours": ff.KNNRegressor(3),
        "autoencoder": ff.Autoencoder(1, hidden=(3,), optimizer=optimizers.Adam(epochs=3)),
    }
    classes = {
        "hinge": ff.Learner(loss=losses.Hinge(), penalty=penalties.L2()),
        "genetic": ff.Learner(loss=losses.ZeroOne(), optimizer=optimizers.Genetic(10, 5)),
    }
    for name, learner in (numbers | classes).items():
        yield name, (learner.fit(X, y if name in numbers else labels), X[:4].tolist())
    texts = ["good food", "bad food", "good wine", "bad wine"]
    yield "text", (ff.Learner(features.Text(), penalty=penalties.L2()).fit(texts, y[:4]), texts)


def upgraded():
    """Files of format 1, saved again."""
    more = json.loads((FIRST / "more.json").read_text())
    for name, was in more["policies"].items():
        yield Path(name).stem, (ff.load(FIRST / name), was["observations"])
    rows = pl.read_csv(FIRST / "shops.csv", infer_schema=False)[:4].to_dicts()
    yield "constant", (ff.load(FIRST / "constant_number.ff"), rows)


def journal():
    shutil.copy(FIRST / "table.csv", ".")
    fitted = ff.fit("table.csv", trials=2, journal="search.journal", **JOURNAL)
    Path("search.journal.lock").unlink(missing_ok=True)
    return {"options": JOURNAL, "trials": 2, "test_rows": fitted.test_rows.tolist()}


def related_journal():
    options = {"within": "14d", "related": "shop", "families": "linear", "trials": 1}
    ff.fit("shop/customers.csv", "orders", journal="shop.journal", **options)
    Path("shop.journal.lock").unlink(missing_ok=True)


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    os.chdir(FOLDER)
    files = {}
    for made in (models, forecasters, learners, upgraded):
        for name, (fitted, rows) in made():
            ff.save(fitted, f"{name}.ff")
            files[f"{name}.ff"] = {"rows": rows, "answers": answers(fitted, rows)}
    related_journal()
    Path("expected.json").write_text(json.dumps({"files": files, "journal": journal()}) + "\n")


if __name__ == "__main__":
    main()
