"""Converts a whole model to one ONNX graph, from the raw columns to the prediction."""

import json
import math
from collections.abc import Collection
from functools import partial, singledispatch
from itertools import count

import numpy as np

from fivefold._version import __version__
from fivefold.errors import InputError
from fivefold.export.blend import convert_blend
from fivefold.export.graph import (
    Graph,
    Tensor,
    TensorAndShapeByOutputName,
    hstack,
    onnx,
    take,
    where,
)
from fivefold.export.imputation import predict_with_imputation
from fivefold.export.inputs import add_input_columns
from fivefold.runtime.heads import (
    DEFAULT_THRESHOLD,
    BinaryHead,
    ClassificationHead,
    CostSensitiveHead,
    Head,
    RegressionHead,
)
from fivefold.runtime.pipeline import Pipeline
from fivefold.runtime.quantiles import QuantileHead
from fivefold.tables import Schema
from fivefold.tables.column_names import quoted_list


def to_onnx(pipeline: Pipeline, target: str, threshold: float | None) -> bytes:
    """Returns a serialised ONNX model with the output `prediction`, [n], and for a classifier also
    `probabilities`, [n, classes]."""
    schema, head = pipeline.schema, pipeline.head
    if isinstance(head, QuantileHead):
        raise InputError(
            "Quantiles cannot be exported to ONNX. Serve the model with fivefold, or for the "
            "prediction alone, export model.refit(table, quantiles=None)."
        )
    _check_columns_exportable(schema, ["prediction"] + ["probabilities"] * bool(head.classes))
    graph = Graph(name for name in map("_{}".format, count()) if name not in schema.kinds)
    values = add_input_columns(graph, schema, pipeline.layout, pipeline.exposure)
    predict = partial(convert_blend, pipeline.blend)
    if donors := pipeline.blend.donors:
        width = len(schema.columns) + (pipeline.exposure is not None)
        predictions = predict_with_imputation(
            donors, predict, values, width, math.prod(head.empty_predictions().shape[1:])
        )
    else:
        predictions = predict(values)
    if pipeline.exposure is not None:
        predictions = predictions * values.take_columns([len(schema.columns)])
    outputs, metadata = _convert_head(
        head, predictions, DEFAULT_THRESHOLD if threshold is None else threshold
    )
    model = graph.to_model_proto(outputs, producer_name="fivefold", producer_version=__version__)
    onnx.helper.set_model_props(model, {"target": target} | metadata)
    return model.SerializeToString()


def _check_columns_exportable(schema: Schema, outputs: Collection[str]) -> None:
    if texts := [column.source for column in schema.columns if column.kind == "text"]:
        raise InputError(
            "Free text cannot be exported to ONNX exactly, and the model uses "
            f"{quoted_list(texts)}. Fit again with the free text dropped, or serve the model with "
            "fivefold."
        )
    if taken := [column.name for column in schema.columns if column.name in outputs]:
        raise InputError(
            f"The column {taken[0]!r} has the name of an output of the ONNX graph. "
            "Rename the column and fit again."
        )


@singledispatch
def _convert_head(
    head: Head, predictions: Tensor, threshold: float
) -> tuple[TensorAndShapeByOutputName, dict[str, str]]:
    """Returns the graph's outputs, and metadata that describes those outputs."""
    raise InputError("A model of this task cannot be exported to ONNX. Serve it with fivefold.")


@_convert_head.register
def _convert_regression_head(
    head: RegressionHead, predictions: Tensor, threshold: float
) -> tuple[TensorAndShapeByOutputName, dict[str, str]]:
    return {"prediction": (predictions.apply("Reshape", [-1]), ["n"])}, {}


@_convert_head.register
def _convert_class_head(
    head: ClassificationHead, probabilities: Tensor, threshold: float, chosen: Tensor | None = None
) -> tuple[TensorAndShapeByOutputName, dict[str, str]]:
    """Returns the predicted label and the probabilities. Numeric and boolean labels keep their
    type, and all other labels become strings."""
    labels = head.labels
    labels = labels if labels.dtype.kind in "biuf" else np.array(list(map(str, labels)), object)
    if chosen is None:
        chosen = probabilities.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
    outputs: TensorAndShapeByOutputName = {
        "prediction": (take(labels, chosen), ["n"]),
        "probabilities": (probabilities, ["n", len(labels)]),
    }
    return outputs, {"classes": json.dumps(labels.tolist())}


@_convert_head.register
def _convert_cost_head(
    head: CostSensitiveHead, p: Tensor, threshold: float
) -> tuple[TensorAndShapeByOutputName, dict[str, str]]:
    chosen = (p * head.costs).apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
    return _convert_class_head(head, p, threshold, chosen)


@_convert_head.register
def _convert_binary_head(
    head: BinaryHead, p: Tensor, threshold: float
) -> tuple[TensorAndShapeByOutputName, dict[str, str]]:
    both, chosen = hstack([1 - p, p] if head.positive else [p, 1 - p]), None
    if threshold != DEFAULT_THRESHOLD:
        positive = p.graph.add_constant(head.positive, np.int64)
        chosen = where(p.apply("Reshape", [-1]) > threshold, positive, 1 - head.positive)
    return _convert_class_head(head, both, threshold, chosen)
