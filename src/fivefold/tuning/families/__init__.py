"""The built-in model families, one to a file.

The constants of their cost models are seconds on the reference core of `warmup`, fitted to timed
trials. Their portfolios were ordered by cross-validation on public tables.
"""

from fivefold.tuning.families.additive import Additive
from fivefold.tuning.families.basis import Basis
from fivefold.tuning.families.kernel import Kernel
from fivefold.tuning.families.knn import Neighbours
from fivefold.tuning.families.linear import Linear
from fivefold.tuning.families.mlp import Network
from fivefold.tuning.families.trees import Trees
from fivefold.tuning.family import BaseFamily

FAMILIES: dict[str, BaseFamily] = {
    family.name: family
    for family in (Basis(), Neighbours(), Linear(), Network(), Trees(), Additive(), Kernel())
}
