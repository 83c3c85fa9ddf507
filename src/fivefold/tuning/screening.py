"""Adds column screening to families, for tables with more numeric columns than rows, or with many
columns derived from related tables. Screened settings are tried first."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from fivefold.encoding import Encoder
from fivefold.encoding.screening import MOST_ROWS, Screen
from fivefold.learners.base import as_steps
from fivefold.tables.rows import Rows
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily, Extended, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_WIDE = 500
# The upper limits on the columns that a screen keeps.
_FEW = 32
_MANY = 400
# The counts of derived columns that a screen keeps.
_FEW_DERIVED = 20
_MANY_DERIVED = 60
_LEEWAY = 16
_FIRST_SETTINGS = 2  # settings tried on the small screen before any larger screen
_LINEAR_CLAIM = 6  # with so few rows, little but a linear model can be learned
_A_CELL = 2e-8


def with_screens(
    families: Mapping[str, BaseFamily], rows: Rows, derived: tuple[int, ...] = ()
) -> Mapping[str, BaseFamily]:
    """Add screening to the built-in families if the table needs it. A user's estimator always sees
    every column."""
    screened: Callable[[BaseFamily], BaseFamily] = Screened
    if len(derived) > 2 * _FEW_DERIVED:
        screened = partial(DerivedScreened, derived=derived)
    elif len(rows.positions("number")) < _WIDE:
        return families
    return {name: screened(one) if name in FAMILIES else one for name, one in families.items()}


def _narrowed(stats: DatasetStats, most: int) -> DatasetStats:
    return replace(stats, numbers=min(most or stats.numbers, stats.numbers))


class Screened(Extended):
    """A family with one more setting, `screen`: the most numeric columns to use, or 0 for all."""

    def priority(self, stats: DatasetStats) -> float:
        favoured = self.name == "linear" and stats.numbers > stats.rows
        return self.family.priority(stats) * (_LINEAR_CLAIM if favoured else 1)

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        if stats.numbers <= stats.rows:
            return self.family.portfolio(stats)
        few, many, every = (
            [settings | {"screen": most} for settings in self.family.portfolio(narrowed)]
            for most in (_FEW, _MANY, 0)
            for narrowed in [_narrowed(stats, most)]
        )
        return [*few[:_FIRST_SETTINGS], many[0], every[0], *few[_FIRST_SETTINGS:], *every[1:]]

    def search_space(self, stats: DatasetStats) -> Space:
        space = self.family.search_space(stats)
        return space | {"screen": (_FEW, _MANY, 0)} if stats.numbers > stats.rows else space

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        most = settings.get("screen", 0)
        screening = _A_CELL * stats.rows * stats.numbers if most else 0
        return screening + self.family.cost(settings, _narrowed(stats, most), effort)

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        most = settings.get("screen", 0)
        fewest = most // _LEEWAY  # a learner can rely on only these
        recipe = self.family.recipe(settings, _narrowed(stats, fewest), effort, seed)
        return _with_screen(recipe, fewest, most)


class DerivedScreened(Extended):
    """A family with one more setting, `screen`: how many derived columns to use, or 0 for all."""

    def __init__(self, family: BaseFamily, derived: tuple[int, ...]) -> None:
        super().__init__(family)
        self.derived = derived
        self.counts = (_MANY_DERIVED, _FEW_DERIVED, 0)[len(derived) < 1.5 * _MANY_DERIVED :]

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """Go through the family's portfolio twice, cycling through the screen sizes, so that each
        setting is tried with two sizes."""
        plain, counts = self.family.portfolio(self._narrowed(stats, self.counts[0])), self.counts
        return [
            own | {"screen": counts[(turn + position) % len(counts)]}
            for turn in range(2)
            for position, own in enumerate(plain)
        ]

    def search_space(self, stats: DatasetStats) -> Space:
        return self.family.search_space(stats) | {"screen": self.counts}

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        count = settings.get("screen", 0)
        screening = _A_CELL * min(stats.rows, MOST_ROWS) * len(self.derived) * bool(count)
        return screening + self.family.cost(settings, self._narrowed(stats, count), effort)

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        count = settings.get("screen", 0)
        recipe = self.family.recipe(settings, self._narrowed(stats, count), effort, seed)
        return _with_screen(recipe, count, count, self.derived)

    def _narrowed(self, stats: DatasetStats, count: int) -> DatasetStats:
        return _narrowed(stats, count and count + stats.numbers - len(self.derived))


def _with_screen(recipe: Recipe, fewest: int, most: int, among: tuple[int, ...] = ()) -> Recipe:
    if most:  # the candidates of a trial share one encoder
        encoder: Encoder = as_steps(recipe.candidates[0].features)[0]
        encoder.steps = [Screen(fewest, most, tuple(encoder.steps), among)]
    return recipe
