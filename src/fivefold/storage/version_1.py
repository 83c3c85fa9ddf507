"""Reads format 1, which held each object's attributes under "<package>.<class>".

Each object is upgraded as it is read, so the objects in its fields are already in the current
format.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fivefold.storage import version_2
from fivefold.storage.objects import StoredObject
from fivefold.storage.types import TYPES, USER_ATTRIBUTES_FIELD

Fields: TypeAlias = dict[str, Any]

_RENAMED_TYPES = {"Conformal": "SymmetricConformal", "Quantities": "NumericFeatures"}
_RENAMED_FIELDS = {"gap_left": "missing_left", "lean": "intercept", "rivals": "candidates"}
_TREE_LOSS_STORED_NAMES = {
    "cross_entropy": "CrossEntropy",
    "squared": "Squared",
    "absolute": "Absolute",
    "poisson": "Poisson",
}
# The built-in metrics of format 1. Any other is user-defined, even if a built-in has that name.
_BUILT_IN_METRICS = {
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "f1",
    "mcc",
    "log_loss",
    "auc",
}
_BUILT_IN_METRICS |= {"average_precision", "mse", "rmse", "mae", "r2", "poisson_deviance"}
# In format 1, one block held both its settings and what it learned. These are the stored names of
# the two objects that it becomes.
_STEP_AND_BLOCK_NAMES = {
    "Raw": ("Raw", "CentredNumbers"),
    "Scaled": ("Scaled", "ScaledNumbers"),
    "Ramps": ("LinearSpline", "SplineBasis"),
    "OneHot": ("OneHot", "OneHotColumns"),
    "Codes": ("Codes", "LevelCodes"),
    "Rates": ("TargetEncoder", "TargetMeans"),
    "Ngrams": ("Ngrams", "NgramColumns"),
    "Gist": ("DenseText", "TextSummary"),
}


class _StepWithBlocks(StoredObject):
    """An upgraded encoding step, which carries its fitted blocks until the encoder takes them."""

    blocks: list[StoredObject]


def upgrade_object(name: str, fields: Fields) -> StoredObject:
    name = name.rpartition(".")[2]
    fields = {_RENAMED_FIELDS.get(key, key): value for key, value in fields.items()}
    if name in _STEP_AND_BLOCK_NAMES:
        return _upgrade_encoding_step(*_STEP_AND_BLOCK_NAMES[name], fields)
    if name in _UPGRADES:
        return _UPGRADES[name](fields)
    return _upgrade_with_user_attributes(_RENAMED_TYPES.get(name, name), fields)


def _from_format_2_fields(name: str, /, **fields: Any) -> StoredObject:
    return version_2.upgrade_object(name, fields)


def _upgrade_with_user_attributes(name: str, fields: Fields) -> StoredObject:
    """Upgrades an object, moving any attributes that the user added into its `notes` field."""
    if name in TYPES and USER_ATTRIBUTES_FIELD in TYPES[name].optional_fields:
        known = TYPES[name].attribute_by_field.keys() - {USER_ATTRIBUTES_FIELD}
        if notes := {key: fields.pop(key) for key in list(fields) if key not in known}:
            fields[USER_ATTRIBUTES_FIELD] = notes
    return version_2.upgrade_object(name, fields)


def _upgrade_tfidf(text: StoredObject) -> StoredObject:
    fields = {key.rstrip("_"): value for key, value in text.fields.items()}
    names = "words", "characters", "vocabulary", "idf", "count_mean", "count_scale"
    return version_2.upgrade_object("TfIdf", {name: fields[name] for name in names})


def _upgrade_encoding_step(step_name: str, block_name: str, fields: Fields) -> StoredObject:
    learned = {key[:-1]: fields.pop(key) for key in list(fields) if key.endswith("_")}
    step = _StepWithBlocks(step_name, version_2.add_and_drop_fields(step_name, fields))
    blocks = [learned] if learned else []
    if "gaps" in learned:
        learned |= {"flagged": learned.pop("gaps"), "scaling": fields["scaling"]}
    if "texts" in learned:
        texts = {j: _upgrade_tfidf(text) for j, text in learned["texts"].items()}
        learned |= {"texts": texts, "weight": fields["weight"]}
    if "gists" in learned:
        blocks = [
            {
                "position": j,
                "counts": _upgrade_tfidf(c),
                "words": _upgrade_tfidf(w),
                "common": common,
                "means": m,
            }
            for j, (c, w, common, m) in learned["gists"].items()
        ]
    step.blocks = [version_2.upgrade_object(block_name, block) for block in blocks]
    return step


def _upgrade_encoder(old: Fields) -> StoredObject:
    if "blocks_" not in old:
        return _from_format_2_fields("Encoder", steps=old["blocks"])
    blocks = tuple(block for step in old["blocks_"] for block in step.blocks)
    return _from_format_2_fields(
        "Encoder", steps=old["blocks"], encoding_=_from_format_2_fields("Encoding", blocks=blocks)
    )


def _predictor_from_learner(learner: StoredObject) -> StoredObject:
    old, labels = learner.fields, len(learner.fields.get("classes_", ()))
    log_link = getattr(old.get("loss"), "name", "") == "Poisson"
    if learner.name == "ConstantLearner":
        return _from_format_2_fields("Constant", value=old["guess"])
    if learner.name == "BoostedTrees":
        outputs = old["outputs_"]
        return _from_format_2_fields(
            "TreeEnsemble", forest=old["forest_"], outputs=outputs, log_link=log_link
        )
    if learner.name != "Learner":
        rows = {"X": old["X_"], "y": old["y_"], "weights": old["weights_"]}
        voters = _from_format_2_fields(
            "Voters", **rows, labels=labels, by_distance=old["weights"] == "distance"
        )
        return _from_format_2_fields("Neighbours", voters=voters, k=old["k"])
    if labels == 1:
        return _from_format_2_fields("Constant", value=np.ones(1))
    return _from_format_2_fields(
        "Network",
        parameters=old["solution_"].fields["parameters"],
        shapes=old["shapes_"],
        embedded=len(old["hypothesis"].fields["embedded"]) if old["hypothesis"] else 0,
        log_link=log_link,
        smooth=False,
    )


def _basis_from_feature_transformer(step: StoredObject) -> StoredObject:
    if step.name == "Polynomial":
        return _from_format_2_fields("PolynomialBasis", degree=step.fields["degree"])
    return _from_format_2_fields(
        "RadialBasis", centres=step.fields["centres_"], width=step.fields["width_"]
    )


def _member_from_learner(learner: StoredObject) -> StoredObject:
    steps = learner.fields.get("features_", [])
    return _from_format_2_fields(
        "Member",
        encoding=steps[0].fields["encoding_"]
        if steps
        else _from_format_2_fields("Encoding", blocks=()),
        basis=tuple(map(_basis_from_feature_transformer, steps[1:])),
        predictor=_predictor_from_learner(learner),
        known=learner.fields.get("classes_"),
        estimator=_from_format_2_fields("Deferred", value=learner),
    )


def _upgrade_number_link(old: Fields) -> StoredObject:
    kept = {name: old[name] for name in ("centre", "scale", "ceiling", "factor")}
    return _from_format_2_fields(
        "NumberLink", **kept, logged=old["form"].startswith("log"), shift=old["offset"]
    )


def _upgrade_model(old: Fields) -> StoredObject:
    target, conformal = old["_roles"].fields["targets"][0].fields, old.pop("_conformal")
    heads = {
        "regression": ("NumberHead", {"conformal": conformal}),
        "multiclass": ("ClassHead", {"labels": target["classes"]}),
        "binary": ("BinaryHead", {"labels": target["classes"], "positive": target["positive"]}),
    }
    parts = {name: old.pop(f"_{name}") for name in ("layout", "schema", "blend")}
    new = {
        "pipeline": _from_format_2_fields(
            "Pipeline",
            **parts,
            ranges=None,
            heaviness=0.0,
            exposure=None,
            head=version_2.upgrade_object(*heads[target["task"]]),
        ),
        "roles": old.pop("_roles"),
        "lineage": _from_format_2_fields("Deferred", value=None),
        "out_of_fold": None,
        "sketch": _from_format_2_fields("Deferred", value=None),
        "evidence": _from_format_2_fields("Deferred", value=old.pop("_evidence")),
    }
    if old["summary"]["metric"] not in _BUILT_IN_METRICS:
        old["summary"]["own_metric"] = True
    notes = {key: old.pop(key) for key in list(old) if key not in ("summary", "test_rows")}
    return _from_format_2_fields(
        "Model", **old, **new, **({USER_ATTRIBUTES_FIELD: notes} if notes else {})
    )


def _upgrade_cell_reader(style: Fields) -> StoredObject:
    number = {name: style[name] for name in ("mark", "grouped", "percent")}
    return {
        "string": _from_format_2_fields("StringCells", errors_are_missing=False),
        "boolean": _from_format_2_fields("BooleanCells"),
        "number": _from_format_2_fields("NumberCells", **number, currency=None),
        "date": _from_format_2_fields("DateCells", order=style["order"], local=False, zone=None),
    }[style["holds"]]


def _upgrade_schema(old: Fields) -> StoredObject:
    return _from_format_2_fields(
        "Schema",
        **old,
        keys={},
        absence=_from_format_2_fields("Absence", shares={}, lost={}),
        longest_text=None,
    )


_UPGRADES: dict[str, Callable[[Fields], StoredObject]] = {
    "Model": _upgrade_model,
    "Style": _upgrade_cell_reader,
    "Roles": lambda old: _from_format_2_fields(
        "Roles", **old, exposure=None, fold=None, costs=None
    ),
    "Fit": lambda old: _from_format_2_fields("Fit", **old, beats_constant=None),
    "Evidence": lambda old: _from_format_2_fields("Evidence", **old, segments=None),
    "Effect": lambda old: _from_format_2_fields("Effect", **old, correlations=None),
    "Mistakes": lambda old: _from_format_2_fields("Mistakes", **old, identifier=None, names=()),
    "NumberPerformance": lambda old: _from_format_2_fields("NumberPerformance", **old, errors=None),
    "Layout": lambda old: _from_format_2_fields(
        "Layout", readers=old.pop("styles"), targets=(old.pop("target"),), **old
    ),
    "Schema": _upgrade_schema,
    "Plan": lambda old: _from_format_2_fields("Plan", **old, pinned=None),
    "Column": lambda old: _from_format_2_fields("Column", **old, source=old["name"]),
    "Bag": lambda old: _from_format_2_fields(
        "Bag", members=tuple(map(_member_from_learner, old["learners"])), link=old["link"]
    ),
    "NumberLink": _upgrade_number_link,
    "Encoder": _upgrade_encoder,
    "Constant": lambda old: _from_format_2_fields(
        "ConstantLearner", guess=np.asarray(old["guess_"])
    ),
    "BoostedTrees": lambda old: _upgrade_with_user_attributes(
        "BoostedTrees",
        old
        | {"loss": _from_format_2_fields(_TREE_LOSS_STORED_NAMES[old["loss"]]), "monotonic": None},
    ),
}
