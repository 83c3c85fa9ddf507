"""Converts fitted estimators into the runtime's members and blends."""

from typing import Any

from fivefold.learners.base import known_to
from fivefold.learners.constant import Constant
from fivefold.runtime.blend import Bag, Blend, Member
from fivefold.runtime.encoding import Encoding
from fivefold.storage import Deferred
from fivefold.targets import Targets
from fivefold.task import Task


def member_of(learner: Any) -> Member:
    """Convert a fitted learner, whose first transformer must be an `Encoder`, to a `Member`."""
    encoder, *basis = learner.features_
    return Member(
        encoder.encoding_,
        tuple(step.runtime for step in basis),
        learner.predictor(),
        known_to(learner),
        Deferred(learner),
    )


def constant_blend(task: Task, targets: Targets, loss: Any) -> Blend:
    """Return a blend that predicts the best constant guess, ignoring every column."""
    learner = Constant(task.constant(targets, loss))
    member = Member(Encoding(), (), learner.predictor(), None, Deferred(learner))
    return Blend(
        (Bag((member,), task.link(targets, loss, "probabilities", False, rescaled=False)),)
    )
