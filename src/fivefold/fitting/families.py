"""Chooses and checks the model families that a search will try."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from fivefold.errors import InputError, Notice, unknown_name_error
from fivefold.tuning.custom_family import Family
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.stats import DatasetStats

_RESERVED_FAMILY_NAMES = "blend", "constant"  # the leaderboard has rows with these names


def chosen_families(wanted: Any, recorded: list[str] | None = None) -> dict[str, BaseFamily]:
    """Resolves the `families` option of `fit`.

    If `wanted` is None, the families are those `recorded` in the journal, or else the default ones.
    """
    if wanted is None:
        usual = [name for name, family in FAMILIES.items() if family.by_default]
        wanted = [name for name in recorded or usual if name in usual] or usual
    return resolve_families(wanted, FAMILIES)


def drop_row_storing_families(families: dict[str, BaseFamily]) -> dict[str, BaseFamily]:
    """Drops the families whose models always store training rows, which `rows=False` forbids."""
    if kept := {name: one for name, one in families.items() if not one.holds_rows}:
        return kept
    raise InputError(
        f"{' and '.join(families)} would predict from training rows, which rows=False forbids. "
        "Give the families linear, mlp or trees."
    )


def resolve_families(wanted: Any, built_in: Mapping[str, BaseFamily]) -> dict[str, BaseFamily]:
    """Returns the `wanted` families by name: the built-in ones in their usual order, then the
    user-defined ones."""
    single = isinstance(wanted, str) or hasattr(wanted, "fit") or not isinstance(wanted, Iterable)
    entries = [wanted] if single else list(wanted) or [""]
    texts = (entry for entry in entries if isinstance(entry, str))
    names = [name.strip().lower() for text in texts for name in text.split(",")]
    for name in names:
        if name not in built_in:
            raise unknown_name_error("family", name, list(built_in))
    user_defined: dict[str, BaseFamily] = {}
    for entry in entries:
        if not isinstance(entry, str):
            family = _with_unique_name(
                entry if isinstance(entry, Family) else Family(entry), [*built_in, *user_defined]
            )
            user_defined[family.name] = family
    return {name: family for name, family in built_in.items() if name in names} | user_defined


def _with_unique_name(family: Family, taken: list[str]) -> Family:
    """Returns a copy of the family with a name that is not `taken`.

    Several estimators of one class are numbered. A clash with a name that the user chose is an
    error.
    """
    name, family, count = family.name, copy(family), 1
    while family.name in (*taken, *_RESERVED_FAMILY_NAMES):
        if name != type(family.estimator).__name__:
            raise InputError(f"The name {name!r} is taken. Give that family another name.")
        count += 1
        family.name = f"{name}_{count}"
    return family


def slow_family_notices(search: SearchRecord) -> list[Notice]:
    """Warns of each user-defined family that ran out of time before it finished any trial."""
    finished, schedule = {outcome.plan.family for outcome in search.outcomes}, search.schedule
    timed_out = dict.fromkeys(outcome.plan.family for outcome in schedule.timed_out_outcomes)
    return [
        Notice(
            "slow_family",
            f"{name} was too slow for the budget, and was left out. Raise the budget.",
        )
        for name in timed_out
        if name not in finished and not schedule.evaluator.families[name].is_interruptible
    ]


def check_families(
    families: Mapping[str, BaseFamily], stats: DatasetStats, user_chose_families: bool
) -> None:
    """Raises if a family that the user chose does not suit the task, or if no family is usable.

    A family that merely cannot keep a monotonic constraint is no error: the search skips that
    family.
    """
    objections = {name: family.unsupported_reason(stats) for name, family in families.items()}
    unconstrained = replace(stats, monotonic_sign_by_column={})
    for name, family in families.items():
        if user_chose_families and (objection := family.unsupported_reason(unconstrained)):
            raise InputError(f"The family {name} {objection}. Leave it out.")
    if all(objections.values()):
        name, objection = next(iter(objections.items()))
        raise InputError(f"The family {name} {objection}. Give the families trees or additive.")
