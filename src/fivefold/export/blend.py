"""Converts a blend to ONNX: the bags, their links and the calibration, all in float64.

Where the runtime code has one number for each row, [rows], the graph has [rows, 1].
"""

from functools import reduce, singledispatch
from operator import add
from typing import Any

import numpy as np

from fivefold.arrays import Array, OutputKind
from fivefold.export.encoders import not_exportable_error
from fivefold.export.graph import Tensor, hstack
from fivefold.export.learners import convert_member
from fivefold.runtime.blend import ABSENT_CLASS_SCORE_MARGIN, Bag, Blend
from fivefold.runtime.links import ClassLink, NumberLink, RangeClip, UniformSmoothingClassLink


def convert_blend(blend: Blend, values: Tensor) -> Tensor:
    """Returns the blend's numbers or probabilities: [rows, 1] for a number or the positive class,
    and otherwise [rows, classes]."""
    pairs = zip(blend.weights, blend.bags, strict=True)
    mixed = reduce(add, (weight * _convert_bag(bag, values) for weight, bag in pairs))
    return mixed if blend.calibration is None else _convert_link(blend.calibration, mixed)


def _convert_bag(bag: Bag, values: Tensor) -> Tensor:
    link, answers = bag.link, []
    for member in bag.members:
        outputs = convert_member(member, values)
        if member.known is not None and isinstance(link, ClassLink):
            outputs = _expand_to_all_classes(
                outputs, member.known, len(link.shares), link.learner_output_kind
            )
        answers.append(outputs)
    return _convert_link(link, reduce(add, answers) / len(answers))


def _expand_to_all_classes(values: Tensor, known: Array, count: int, output: OutputKind) -> Tensor:
    if len(known) == count:
        return values
    if len(known) == 2:
        values = hstack([-values / 2, values / 2] if output == "scores" else [1 - values, values])
    least = values.min_per_row()
    place = np.full(count, len(known))
    place[known] = np.arange(len(known))
    expanded = hstack(
        [values, least - ABSENT_CLASS_SCORE_MARGIN if output == "scores" else 0 * least]
    )
    return expanded.take_columns(place[1:] if count == 2 else place)


@singledispatch
def _convert_link(link: Any, outputs: Tensor) -> Tensor:
    raise not_exportable_error(link)


@_convert_link.register
def _convert_class_link(link: ClassLink, outputs: Tensor) -> Tensor:
    floors, binary = link.smoothing_share * link.shares, len(link.shares) == 2
    if link.learner_output_kind == "scores":
        scores = outputs
    elif binary:
        scores = np.log(outputs + floors[1]) - np.log(np.maximum(1 - outputs, 0) + floors[0])
    else:
        scores = np.log(outputs + floors)
    logits = link.slope * scores + link.intercept * link.log_prior
    # ONNX's own Sigmoid may round its tails.
    return 1 / (1 + np.exp(-logits)) if binary else logits.apply("Softmax", axis=1)


@_convert_link.register
def _convert_number_link(link: NumberLink, outputs: Tensor) -> Tensor:
    values = outputs * link.scale + link.centre
    values = np.exp(np.minimum(values, link.ceiling)) if link.logged else values
    return link.factor * values - link.shift


@_convert_link.register
def _convert_range_clip(link: RangeClip, predictions: Tensor) -> Tensor:
    return predictions.clip(link.low, link.high)


@_convert_link.register
def _convert_smoothed_link(link: UniformSmoothingClassLink, predictions: Tensor) -> Tensor:
    return (1 - link.doubt) * _convert_link(link.link, predictions) + link.doubt / len(
        link.link.shares
    )
