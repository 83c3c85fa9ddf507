"""Reads format 1, which held each object's attributes under "<package>.<class>".

Each object is upgraded as it is read, so the objects in its fields are already in the current
format.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fivefold.storage import version_2
from fivefold.storage.objects import Stored
from fivefold.storage.types import NOTES, TYPES

Fields: TypeAlias = dict[str, Any]

_RENAMED = {"Conformal": "SymmetricConformal", "Quantities": "NumericFeatures"}
_RENAMED_FIELDS = {"gap_left": "missing_left", "lean": "intercept", "rivals": "candidates"}
_TREE_LOSSES = {
    "cross_entropy": "CrossEntropy",
    "squared": "Squared",
    "absolute": "Absolute",
    "poisson": "Poisson",
}
# The built-in metrics of format 1. Any other is user-defined, even if a built-in has that name.
_METRICS = {"accuracy", "balanced_accuracy", "precision", "recall", "f1", "mcc", "log_loss", "auc"}
_METRICS |= {"average_precision", "mse", "rmse", "mae", "r2", "poisson_deviance"}
# In format 1, one block held both its settings and what it learned. These are the stored names of
# the two objects that it becomes.
_BLOCKS = {
    "Raw": ("Raw", "CentredNumbers"),
    "Scaled": ("Scaled", "ScaledNumbers"),
    "Ramps": ("LinearSpline", "SplineBasis"),
    "OneHot": ("OneHot", "OneHotColumns"),
    "Codes": ("Codes", "LevelCodes"),
    "Rates": ("TargetEncoder", "TargetMeans"),
    "Ngrams": ("Ngrams", "NgramColumns"),
    "Gist": ("DenseText", "TextSummary"),
}


class _Step(Stored):
    """An upgraded encoding step, which carries its fitted blocks until the encoder takes them."""

    blocks: list[Stored]


def upgraded(name: str, fields: Fields) -> Stored:
    name = name.rpartition(".")[2]
    fields = {_RENAMED_FIELDS.get(key, key): value for key, value in fields.items()}
    if name in _BLOCKS:
        return _step(*_BLOCKS[name], fields)
    if name in _UPGRADES:
        return _UPGRADES[name](fields)
    return _noted(_RENAMED.get(name, name), fields)


def _new(name: str, /, **fields: Any) -> Stored:
    return version_2.upgraded(name, fields)


def _noted(name: str, fields: Fields) -> Stored:
    """Upgrades an object, moving any attributes that the user added into its `notes` field."""
    if name in TYPES and NOTES in TYPES[name].optional:
        known = TYPES[name].attributes.keys() - {NOTES}
        if notes := {key: fields.pop(key) for key in list(fields) if key not in known}:
            fields[NOTES] = notes
    return version_2.upgraded(name, fields)


def _tfidf(text: Stored) -> Stored:
    fields = {key.rstrip("_"): value for key, value in text.fields.items()}
    names = "words", "characters", "vocabulary", "idf", "count_mean", "count_scale"
    return version_2.upgraded("TfIdf", {name: fields[name] for name in names})


def _step(step_name: str, block_name: str, fields: Fields) -> Stored:
    learned = {key[:-1]: fields.pop(key) for key in list(fields) if key.endswith("_")}
    step, blocks = (
        _Step(step_name, version_2.completed(step_name, fields)),
        [learned] if learned else [],
    )
    if "gaps" in learned:
        learned |= {"flagged": learned.pop("gaps"), "scaling": fields["scaling"]}
    if "texts" in learned:
        texts = {j: _tfidf(text) for j, text in learned["texts"].items()}
        learned |= {"texts": texts, "weight": fields["weight"]}
    if "gists" in learned:
        blocks = [
            {"position": j, "counts": _tfidf(c), "words": _tfidf(w), "common": common, "means": m}
            for j, (c, w, common, m) in learned["gists"].items()
        ]
    step.blocks = [version_2.upgraded(block_name, block) for block in blocks]
    return step


def _encoder(old: Fields) -> Stored:
    if "blocks_" not in old:
        return _new("Encoder", steps=old["blocks"])
    blocks = tuple(block for step in old["blocks_"] for block in step.blocks)
    return _new("Encoder", steps=old["blocks"], encoding_=_new("Encoding", blocks=blocks))


def _predictor(learner: Stored) -> Stored:
    old, labels = learner.fields, len(learner.fields.get("classes_", ()))
    log_link = getattr(old.get("loss"), "name", "") == "Poisson"
    if learner.name == "ConstantLearner":
        return _new("Constant", value=old["guess"])
    if learner.name == "BoostedTrees":
        outputs = old["outputs_"]
        return _new("TreeEnsemble", forest=old["forest_"], outputs=outputs, log_link=log_link)
    if learner.name != "Learner":
        rows = {"X": old["X_"], "y": old["y_"], "weights": old["weights_"]}
        voters = _new("Voters", **rows, labels=labels, by_distance=old["weights"] == "distance")
        return _new("Neighbours", voters=voters, k=old["k"])
    if labels == 1:
        return _new("Constant", value=np.ones(1))
    return _new(
        "Network",
        parameters=old["solution_"].fields["parameters"],
        shapes=old["shapes_"],
        embedded=len(old["hypothesis"].fields["embedded"]) if old["hypothesis"] else 0,
        log_link=log_link,
        smooth=False,
    )


def _basis(step: Stored) -> Stored:
    if step.name == "Polynomial":
        return _new("PolynomialBasis", degree=step.fields["degree"])
    return _new("RadialBasis", centres=step.fields["centres_"], width=step.fields["width_"])


def _member(learner: Stored) -> Stored:
    steps = learner.fields.get("features_", [])
    return _new(
        "Member",
        encoding=steps[0].fields["encoding_"] if steps else _new("Encoding", blocks=()),
        basis=tuple(map(_basis, steps[1:])),
        predictor=_predictor(learner),
        known=learner.fields.get("classes_"),
        estimator=_new("Deferred", value=learner),
    )


def _number_link(old: Fields) -> Stored:
    kept = {name: old[name] for name in ("centre", "scale", "ceiling", "factor")}
    return _new("NumberLink", **kept, logged=old["form"].startswith("log"), shift=old["offset"])


def _model(old: Fields) -> Stored:
    target, conformal = old["_roles"].fields["targets"][0].fields, old.pop("_conformal")
    heads = {
        "regression": ("NumberHead", {"conformal": conformal}),
        "multiclass": ("ClassHead", {"labels": target["classes"]}),
        "binary": ("BinaryHead", {"labels": target["classes"], "positive": target["positive"]}),
    }
    parts = {name: old.pop(f"_{name}") for name in ("layout", "schema", "blend")}
    new = {
        "pipeline": _new(
            "Pipeline",
            **parts,
            ranges=None,
            heaviness=0.0,
            exposure=None,
            head=version_2.upgraded(*heads[target["task"]]),
        ),
        "roles": old.pop("_roles"),
        "lineage": _new("Deferred", value=None),
        "out_of_fold": None,
        "sketch": _new("Deferred", value=None),
        "evidence": _new("Deferred", value=old.pop("_evidence")),
    }
    if old["summary"]["metric"] not in _METRICS:
        old["summary"]["own_metric"] = True
    notes = {key: old.pop(key) for key in list(old) if key not in ("summary", "test_rows")}
    return _new("Model", **old, **new, **({NOTES: notes} if notes else {}))


def _cell_reader(style: Fields) -> Stored:
    number = {name: style[name] for name in ("mark", "grouped", "percent")}
    return {
        "string": _new("StringCells", errors_are_missing=False),
        "boolean": _new("BooleanCells"),
        "number": _new("NumberCells", **number, currency=None),
        "date": _new("DateCells", order=style["order"], local=False, zone=None),
    }[style["holds"]]


def _schema(old: Fields) -> Stored:
    return _new(
        "Schema",
        **old,
        keys={},
        absence=_new("Absence", shares={}, lost={}),
        longest_text=None,
    )


_UPGRADES: dict[str, Callable[[Fields], Stored]] = {
    "Model": _model,
    "Style": _cell_reader,
    "Roles": lambda old: _new("Roles", **old, exposure=None, fold=None, costs=None),
    "Fit": lambda old: _new("Fit", **old, beats_constant=None),
    "Evidence": lambda old: _new("Evidence", **old, segments=None),
    "Effect": lambda old: _new("Effect", **old, correlations=None),
    "Mistakes": lambda old: _new("Mistakes", **old, identifier=None, names=()),
    "NumberPerformance": lambda old: _new("NumberPerformance", **old, errors=None),
    "Layout": lambda old: _new(
        "Layout", readers=old.pop("styles"), targets=(old.pop("target"),), **old
    ),
    "Schema": _schema,
    "Plan": lambda old: _new("Plan", **old, pinned=None),
    "Column": lambda old: _new("Column", **old, source=old["name"]),
    "Bag": lambda old: _new("Bag", members=tuple(map(_member, old["learners"])), link=old["link"]),
    "NumberLink": _number_link,
    "Encoder": _encoder,
    "Constant": lambda old: _new("ConstantLearner", guess=np.asarray(old["guess_"])),
    "BoostedTrees": lambda old: _noted(
        "BoostedTrees", old | {"loss": _new(_TREE_LOSSES[old["loss"]]), "monotonic": None}
    ),
}
