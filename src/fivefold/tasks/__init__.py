"""The tasks: the code that differs between regression, classification and survival.

`fivefold.task` defines their interface. Importing a task here registers its name.
"""

from fivefold.tasks.classes.binary import Binary
from fivefold.tasks.classes.multiclass import Multiclass
from fivefold.tasks.numbers.regression import Regression
from fivefold.tasks.survival.survival import Survival

__all__ = ["Binary", "Multiclass", "Regression", "Survival"]
