"""Converts fitted estimators into the runtime's members and blends."""

from typing import Any

from fivefold.learners.base import fitted_classes
from fivefold.learners.constant import ConstantLearner
from fivefold.runtime.blend import Bag, BagMember, Blend
from fivefold.runtime.encoding import Encoding
from fivefold.storage import Deferred
from fivefold.targets import Targets
from fivefold.task import Task


def member_from_learner(learner: Any) -> BagMember:
    """Convert a fitted learner, whose first transformer must be an `Encoder`, to a `BagMember`."""
    encoder, *basis = learner.features_
    return BagMember(
        encoder.encoding_,
        tuple(step.runtime for step in basis),
        learner.predictor(),
        fitted_classes(learner),
        Deferred(learner),
    )


def constant_blend(task: Task, targets: Targets, loss: Any) -> Blend:
    """Return a blend that predicts the best constant guess, ignoring every column."""
    learner = ConstantLearner(task.constant_for_loss(targets, loss))
    member = BagMember(Encoding(), (), learner.predictor(), None, Deferred(learner))
    return Blend(
        (Bag((member,), task.make_link(targets, loss, "probabilities", False, rescaled=False)),)
    )
