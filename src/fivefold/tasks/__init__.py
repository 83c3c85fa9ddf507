"""The tasks: all that differs between predicting one kind of thing and another.

`fivefold.task` has what each must say. Importing a task here makes its name known.
"""

from fivefold.tasks.classes.binary import Binary
from fivefold.tasks.classes.multiclass import Multiclass
from fivefold.tasks.numbers.regression import Regression
from fivefold.tasks.survival.survival import Survival

__all__ = ["Binary", "Multiclass", "Regression", "Survival"]
