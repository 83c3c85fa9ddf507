"""Lets linear models, networks and trees also try a separate hazard for each period of time."""

from collections.abc import Mapping
from dataclasses import replace

from fivefold.tuning.family import BaseFamily, FamilyWrapper, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

# The families that can learn several outputs of one loss, and their slowdown with three outputs.
_PER_PERIOD_SLOWDOWN_BY_FAMILY = {"linear": 4.0, "mlp": 1.0, "trees": 2.5}
_LARGE_TABLE_ROWS = 2000


def families_with_per_period_option(families: Mapping[str, BaseFamily]) -> Mapping[str, BaseFamily]:
    return {
        name: PerPeriodHazardFamily(one) if name in _PER_PERIOD_SLOWDOWN_BY_FAMILY else one
        for name, one in families.items()
    }


class PerPeriodHazardFamily(FamilyWrapper):
    """A family extended with the setting `by_period`. When that is off, a column has the same
    effect at all times, as in Cox's model, and fewer rows are needed."""

    def time_share_priority(self, stats: DatasetStats) -> float:
        """Favours the linear family, because events are few and so a linear model is often as good
        as any."""
        return self.family.time_share_priority(stats) * (3 if self.name == "linear" else 1)

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """The family's usual settings, each tried first without `by_period` and a little later with
        it."""
        plain = self.family.portfolio(stats)
        delay = 0.5 if stats.max_train_rows > _LARGE_TABLE_ROWS else 2.5
        turns = {
            turn + delay * by_period: settings | {"by_period": by_period}
            for turn, settings in enumerate(plain)
            for by_period in (False, True)
        }
        return [turns[turn] for turn in sorted(turns)]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        return self.family.search_space(stats) | {"by_period": (False, True)}

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        slowness = _PER_PERIOD_SLOWDOWN_BY_FAMILY[self.name] if settings["by_period"] else 1
        return slowness * self.family.cost(settings, stats, effort)

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        recipe = self.family.recipe(settings, stats, effort, seed)
        return (
            replace(recipe, classifier_output_form="periods") if settings["by_period"] else recipe
        )
