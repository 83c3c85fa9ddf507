"""Adds two settings to families for time-ordered rows: weight recent rows more, and hide trends."""

from collections.abc import Mapping

from fivefold.encoding import Encoder
from fivefold.encoding.trends import WithoutTrend, trending
from fivefold.folds import Design
from fivefold.learners.base import as_steps
from fivefold.tables.rows import Rows
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily, Extended, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_HALF_LIVES = 0.0, 0.3, 0.1  # as shares of the rows; 0 gives equal weights
# The pairs of `half_life` and `no_trend` that a portfolio cycles through.
_VARIANTS = (0.0, False), (0.0, True), (0.1, False), (0.3, False)
_LEAST_PORTFOLIO = 8


def with_recency(
    families: Mapping[str, BaseFamily], rows: Rows, design: Design
) -> Mapping[str, BaseFamily]:
    """Add the recency settings to the families, if the rows are in time order. A user's estimator
    and an interpretable family are left unchanged."""
    if design.time is None:
        return families
    trends = trending(rows, design.time)
    trends = trends if rows.positions("date") or len(trends) < len(rows.sources()) else ()
    return {
        name: Recent(one, trends) if name in FAMILIES and one.blends else one
        for name, one in families.items()
    }


class Recent(Extended):
    """A family with two more settings: `half_life`, by which the evaluator weights recent rows
    more, and `no_trend`, which hides the columns that trend with time."""

    def __init__(self, family: BaseFamily, trends: tuple[int, ...]) -> None:
        super().__init__(family)
        self.trends = trends
        self.weighs = not family.holds_rows  # k-NN counts weights as rows

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """Give each of the family's settings a recency variant. A short portfolio is repeated, each
        time with the next variants."""
        plain, found = self.family.portfolio(stats), list[Settings]()
        for turn in range(min(-(-_LEAST_PORTFOLIO // len(plain)), len(_VARIANTS))):
            for position, own in enumerate(plain):
                half_life, hidden = _VARIANTS[(turn + position) % len(_VARIANTS)]
                found.append(
                    own
                    | {
                        "half_life": half_life * self.weighs,
                        "no_trend": hidden and bool(self.trends),
                    }
                )
        return found

    def search_space(self, stats: DatasetStats) -> Space:
        own = {
            "half_life": _HALF_LIVES if self.weighs else (0.0,),
            "no_trend": (False, True) if self.trends else (False,),
        }
        return self.family.search_space(stats) | own

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        recipe = self.family.recipe(settings, stats, effort, seed)
        if settings.get("no_trend") and self.trends:
            encoder: Encoder = as_steps(recipe.candidates[0].features)[0]
            encoder.steps = [WithoutTrend(self.trends, tuple(encoder.steps))]
        return recipe
