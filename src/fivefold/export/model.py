"""A whole model as one ONNX graph, from raw columns to the answer."""

import json
from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np

from fivefold._version import __version__
from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.export.blend import predict_blend
from fivefold.export.columns import read_columns
from fivefold.export.graph import Graph, Outputs, Tensor, hstack, onnx, take, where
from fivefold.tables import Schema, Target
from fivefold.tables.names import listed
from fivefold.tuning.blend import Blend


def to_onnx(schema: Schema, target: Target, blend: Blend, threshold: float | None) -> bytes:
    """A graph with the outputs `prediction`, [n], and for classes `probabilities`, [n, classes]."""
    _check_columns(schema, ["prediction"] + ["probabilities"] * (target.classes is not None))
    graph = Graph(name for name in map("_{}".format, count()) if name not in schema.kinds)
    answers = predict_blend(blend, read_columns(graph, schema))
    about: dict[str, Any] = {"target": target.name}
    outputs: Outputs
    if target.classes is None:
        outputs = {"prediction": (answers.apply("Reshape", [-1]), ["n"])}
    else:
        labels = _labels(target.classes)
        probabilities, chosen = _decide(answers, target.positive, threshold)
        outputs = {
            "prediction": (take(labels, chosen), ["n"]),
            "probabilities": (probabilities, ["n", len(labels)]),
        }
        about["classes"] = json.dumps(labels.tolist())
    model = graph.model(outputs, producer_name="fivefold", producer_version=__version__)
    onnx.helper.set_model_props(model, about)
    return model.SerializeToString()


def _check_columns(schema: Schema, outputs: Collection[str]) -> None:
    if texts := [column.name for column in schema.columns if column.kind == "text"]:
        raise InputError(
            f"Free text cannot be exported to ONNX exactly, and the model uses {listed(texts)}. "
            "Fit again with that dropped, or serve the model with fivefold."
        )
    if taken := [column.name for column in schema.columns if column.name in outputs]:
        raise InputError(
            f"The column {taken[0]!r} has the name of an output of the ONNX graph. "
            "Rename the column and fit again."
        )


def _labels(classes: Array) -> Array:
    """Numbers and booleans keep their type; ONNX has only strings for the rest."""
    return classes if classes.dtype.kind in "biuf" else np.array(list(map(str, classes)), object)


def _decide(
    answers: Tensor, positive: int | None, threshold: float | None
) -> tuple[Tensor, Tensor]:
    """Each class's probability, and the position of the class that `Model.predict` gives."""
    by_class = answers
    if positive is not None:
        by_class = hstack([1 - answers, answers] if positive else [answers, 1 - answers])
    if positive is None or threshold == 0.5:
        return by_class, by_class.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
    called = answers.apply("Reshape", [-1]) > threshold
    return by_class, where(called, answers.graph.constant(positive, np.int64), 1 - positive)
