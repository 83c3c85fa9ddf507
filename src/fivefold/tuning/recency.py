"""Adds two settings to families for time-ordered rows: weight recent rows more, and hide trends."""

from collections.abc import Mapping

from fivefold.encoding import Encoder
from fivefold.encoding.trends import HideTrendingColumns, trending_column_positions
from fivefold.folds import SplitDesign
from fivefold.learners.base import as_transformer_list
from fivefold.tables.rows import Rows
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily, FamilyWrapper, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_HALF_LIVES = 0.0, 0.3, 0.1  # as shares of the rows; 0 gives equal weights
# The pairs of `half_life` and `no_trend` that a portfolio cycles through.
_HALF_LIFE_NO_TREND_PAIRS = (0.0, False), (0.0, True), (0.1, False), (0.3, False)
_MIN_PORTFOLIO_SIZE = 8


def with_recency_settings(
    families: Mapping[str, BaseFamily], rows: Rows, design: SplitDesign
) -> Mapping[str, BaseFamily]:
    """Add the recency settings to the families, if the rows are in time order. A user's estimator
    and an interpretable family are left unchanged."""
    if design.time is None:
        return families
    trends = trending_column_positions(rows, design.time)
    trends = (
        trends
        if rows.column_positions("date") or len(trends) < len(rows.positions_by_source())
        else ()
    )
    return {
        name: RecencyFamily(one, trends) if name in FAMILIES and one.can_blend else one
        for name, one in families.items()
    }


class RecencyFamily(FamilyWrapper):
    """A family with two more settings: `half_life`, by which the evaluator weights recent rows
    more, and `no_trend`, which hides the columns that trend with time."""

    def __init__(self, family: BaseFamily, trends: tuple[int, ...]) -> None:
        super().__init__(family)
        self.trend_column_positions = trends
        self.can_weight_rows = not family.holds_rows  # k-NN counts weights as rows

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """Give each of the family's settings a recency variant. A short portfolio is repeated, each
        time with the next variants."""
        plain, portfolio = self.family.portfolio(stats), list[Settings]()
        for turn in range(
            min(-(-_MIN_PORTFOLIO_SIZE // len(plain)), len(_HALF_LIFE_NO_TREND_PAIRS))
        ):
            for position, settings in enumerate(plain):
                half_life, hidden = _HALF_LIFE_NO_TREND_PAIRS[
                    (turn + position) % len(_HALF_LIFE_NO_TREND_PAIRS)
                ]
                portfolio.append(
                    settings
                    | {
                        "half_life": half_life * self.can_weight_rows,
                        "no_trend": hidden and bool(self.trend_column_positions),
                    }
                )
        return portfolio

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        added = {
            "half_life": _HALF_LIVES if self.can_weight_rows else (0.0,),
            "no_trend": (False, True) if self.trend_column_positions else (False,),
        }
        return self.family.search_space(stats) | added

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        recipe = self.family.recipe(settings, stats, effort, seed)
        if settings.get("no_trend") and self.trend_column_positions:
            encoder: Encoder = as_transformer_list(recipe.candidates[0].features)[0]
            encoder.steps = [HideTrendingColumns(self.trend_column_positions, tuple(encoder.steps))]
        return recipe
