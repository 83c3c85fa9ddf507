"""Adds column screening to families, for tables with more numeric columns than rows, or with many
columns derived from related tables. Screened settings are tried first."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from fivefold.encoding import Encoder
from fivefold.encoding.screening import MAX_SCREENING_ROWS, ColumnScreen
from fivefold.learners.base import as_transformer_list
from fivefold.tables.rows import Rows
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily, FamilyWrapper, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_MIN_COLUMNS_TO_SCREEN = 500
# The upper limits on the columns that a screen keeps.
_SMALL_SCREEN_COLUMNS = 32
_LARGE_SCREEN_COLUMNS = 400
# The counts of derived columns that a screen keeps.
_SMALL_DERIVED_SCREEN_COLUMNS = 20
_LARGE_DERIVED_SCREEN_COLUMNS = 60
_MAX_TO_MIN_COLUMNS_RATIO = 16
_FIRST_SMALL_SCREEN_TRIALS = 2  # settings tried on the small screen before any larger screen
_LINEAR_PRIORITY_FACTOR = 6  # with so few rows, little but a linear model can be learned
_SCREEN_SECONDS_PER_CELL = 2e-8


def with_column_screening(
    families: Mapping[str, BaseFamily], rows: Rows, derived: tuple[int, ...] = ()
) -> Mapping[str, BaseFamily]:
    """Add screening to the built-in families if the table needs it. A user's estimator always sees
    every column."""
    screened: Callable[[BaseFamily], BaseFamily] = ScreenedFamily
    if len(derived) > 2 * _SMALL_DERIVED_SCREEN_COLUMNS:
        screened = partial(DerivedScreenedFamily, derived=derived)
    elif len(rows.column_positions("number")) < _MIN_COLUMNS_TO_SCREEN:
        return families
    return {name: screened(one) if name in FAMILIES else one for name, one in families.items()}


def _stats_after_screening(stats: DatasetStats, max_columns: int) -> DatasetStats:
    return replace(
        stats,
        numeric_column_count=min(
            max_columns or stats.numeric_column_count, stats.numeric_column_count
        ),
    )


class ScreenedFamily(FamilyWrapper):
    """A family with one more setting, `screen`: the most numeric columns to use, or 0 for all."""

    def time_share_priority(self, stats: DatasetStats) -> float:
        favoured = self.name == "linear" and stats.numeric_column_count > stats.max_train_rows
        return self.family.time_share_priority(stats) * (_LINEAR_PRIORITY_FACTOR if favoured else 1)

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        if stats.numeric_column_count <= stats.max_train_rows:
            return self.family.portfolio(stats)
        few, many, every = (
            [settings | {"screen": max_columns} for settings in self.family.portfolio(narrowed)]
            for max_columns in (_SMALL_SCREEN_COLUMNS, _LARGE_SCREEN_COLUMNS, 0)
            for narrowed in [_stats_after_screening(stats, max_columns)]
        )
        return [
            *few[:_FIRST_SMALL_SCREEN_TRIALS],
            many[0],
            every[0],
            *few[_FIRST_SMALL_SCREEN_TRIALS:],
            *every[1:],
        ]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        space = self.family.search_space(stats)
        return (
            space | {"screen": (_SMALL_SCREEN_COLUMNS, _LARGE_SCREEN_COLUMNS, 0)}
            if stats.numeric_column_count > stats.max_train_rows
            else space
        )

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        max_columns = settings.get("screen", 0)
        screening = (
            _SCREEN_SECONDS_PER_CELL * stats.max_train_rows * stats.numeric_column_count
            if max_columns
            else 0
        )
        return screening + self.family.cost(
            settings, _stats_after_screening(stats, max_columns), effort
        )

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        max_columns = settings.get("screen", 0)
        min_columns = max_columns // _MAX_TO_MIN_COLUMNS_RATIO  # a learner can rely on only these
        recipe = self.family.recipe(
            settings, _stats_after_screening(stats, min_columns), effort, seed
        )
        return _recipe_with_column_screen(recipe, min_columns, max_columns)


class DerivedScreenedFamily(FamilyWrapper):
    """A family with one more setting, `screen`: how many derived columns to use, or 0 for all."""

    def __init__(self, family: BaseFamily, derived: tuple[int, ...]) -> None:
        super().__init__(family)
        self.derived_column_positions = derived
        self.screen_sizes = (_LARGE_DERIVED_SCREEN_COLUMNS, _SMALL_DERIVED_SCREEN_COLUMNS, 0)[
            len(derived) < 1.5 * _LARGE_DERIVED_SCREEN_COLUMNS :
        ]

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """Go through the family's portfolio twice, cycling through the screen sizes, so that each
        setting is tried with two sizes."""
        plain = self.family.portfolio(self._screened_stats(stats, self.screen_sizes[0]))
        counts = self.screen_sizes
        return [
            settings | {"screen": counts[(turn + position) % len(counts)]}
            for turn in range(2)
            for position, settings in enumerate(plain)
        ]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        return self.family.search_space(stats) | {"screen": self.screen_sizes}

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        count = settings.get("screen", 0)
        screening = (
            _SCREEN_SECONDS_PER_CELL
            * min(stats.max_train_rows, MAX_SCREENING_ROWS)
            * len(self.derived_column_positions)
            * bool(count)
        )
        return screening + self.family.cost(settings, self._screened_stats(stats, count), effort)

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        count = settings.get("screen", 0)
        recipe = self.family.recipe(settings, self._screened_stats(stats, count), effort, seed)
        return _recipe_with_column_screen(recipe, count, count, self.derived_column_positions)

    def _screened_stats(self, stats: DatasetStats, count: int) -> DatasetStats:
        return _stats_after_screening(
            stats, count and count + stats.numeric_column_count - len(self.derived_column_positions)
        )


def _recipe_with_column_screen(
    recipe: Recipe, min_columns: int, max_columns: int, among: tuple[int, ...] = ()
) -> Recipe:
    if max_columns:  # the candidates of a trial share one encoder
        encoder: Encoder = as_transformer_list(recipe.candidates[0].features)[0]
        encoder.steps = [ColumnScreen(min_columns, max_columns, tuple(encoder.steps), among)]
    return recipe
