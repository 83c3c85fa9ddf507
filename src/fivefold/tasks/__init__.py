"""What is being predicted. Code asks a task, and does not test which one it is."""

from collections.abc import Sized

from fivefold.tasks.classification import Binary, Classification, Multiclass
from fivefold.tasks.regression import Regression
from fivefold.tasks.task import Task

__all__ = ["Binary", "Classification", "Multiclass", "Regression", "Task", "task_of"]


def task_of(labels: Sized | None) -> Task:
    """The task for a target with these labels; None for one of numbers."""
    if labels is None:
        return Regression()
    count = len(labels)
    return Binary() if count == 2 else Multiclass(count)
