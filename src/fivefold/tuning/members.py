"""Fitted estimators as the runtime holds them."""

from typing import Any

from fivefold.learners.base import known_to
from fivefold.learners.constant import Constant
from fivefold.runtime.blend import Bag, Blend, Member
from fivefold.runtime.encoding import Encoding
from fivefold.storage import Deferred
from fivefold.targets import Targets
from fivefold.task import Task


def member_of(learner: Any) -> Member:
    """The learner's first feature is an `Encoder`."""
    encoder, *basis = learner.features_
    return Member(
        encoder.encoding_,
        tuple(step.runtime for step in basis),
        learner.predictor(),
        known_to(learner),
        Deferred(learner),
    )


def constant_blend(task: Task, targets: Targets, loss: Any) -> Blend:
    """The best guess that ignores the columns."""
    learner = Constant(task.constant(targets, loss))
    member = Member(Encoding(), (), learner.predictor(), None, Deferred(learner))
    return Blend(
        (Bag((member,), task.link(targets, loss, "probabilities", False, rescaled=False)),)
    )
