from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fivefold.budget import Budget
from fivefold.fitting.steps import read_and_seal_problem
from fivefold.options import Options
from fivefold.problem.folding import with_folds
from fivefold.problem.full_table_split import HELD_OUT, TEST, TRAIN, SplitRule
from fivefold.problem.sampling import read_table_or_sample
from fivefold.tables.raw import RawTable
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.journal import JournalHead

ROWS = 12_000
_rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "x": _rng.normal(size=ROWS),
        "shop": _rng.integers(3000, size=ROWS),
        "day": _rng.integers(500, size=ROWS),
        "y": _rng.normal(size=ROWS),
    }
)


def by_side(table, tmp_path, **given):
    """The training, the held and the test rows."""
    table.write_parquet(path := tmp_path / "t.parquet")
    options, budget = Options(path, "y", **given), Budget.for_fit(30, 1)
    read = read_table_or_sample(options, budget, FAMILIES.values())
    problem = read_and_seal_problem(options, budget, JournalHead(), lambda: read)[0]
    problem = with_folds(problem, options, budget, JournalHead())
    rule, layout = SplitRule.from_sampled_problem(problem, 0.2, 0), problem.empty_table.layout
    whole = replace(layout.parse(RawTable(table), table.columns), positions=np.arange(len(table)))
    sides = rule(whole)[0]
    some = np.arange(5, len(table), 7)
    assert_array_equal(rule(whole.take(some))[0], sides[some])
    assert (sides[problem.test_positions] == TEST).all() and len(problem.rows) < 2000
    return [table.filter(sides == side) for side in (TRAIN, HELD_OUT, TEST)]


def apart(sides, name):
    values = [set(side[name]) for side in sides]
    return all(values) and len(set.union(*values)) == sum(map(len, values))


def test_a_group_is_on_one_side(tmp_path):
    sides = by_side(TABLE, tmp_path, group="shop")
    assert apart(sides, "shop") and sum(map(len, sides)) == ROWS
    assert len(sides[2]) == pytest.approx(0.2 * ROWS, rel=0.15)


def test_copies_are_on_one_side(tmp_path):
    sides = by_side(pl.concat([TABLE[:4000]] * 3), tmp_path, group=False)
    assert apart(sides, "x") and len(sides[2]) == pytest.approx(0.2 * ROWS, rel=0.15)


def test_a_very_common_row_is_on_every_side(tmp_path):
    sides = by_side(
        pl.concat([TABLE, *[TABLE[:1]] * 2000]).sample(fraction=1, shuffle=True, seed=0), tmp_path
    )
    assert all((side["x"] == TABLE["x"][0]).sum() > 200 for side in sides[::2])


@pytest.mark.parametrize("group", [False, "shop"])
def test_sides_follow_one_another_in_time_with_the_gap_between(group, tmp_path):
    train, held, test = sides = by_side(TABLE, tmp_path, time="day", gap=10, group=group)
    assert (
        train["day"].max() + 10 < test["day"].min() and held["day"].max() + 10 < test["day"].min()
    )
    assert len(train) > 0.25 * ROWS
    assert apart([pl.concat(sides[:2]), test], group) if group else apart(sides, "day")


@pytest.mark.parametrize("time", [False, "day"])
def test_rows_of_the_users_own_test_are_not_trained_on(time, tmp_path):
    own = TABLE.filter(pl.col("day") > 450 if time else pl.int_range(ROWS) % 9 == 0)
    train, *_ = by_side(TABLE, tmp_path, test=own, time=time, group=False)
    assert len(train) > 0.25 * ROWS
    tested = own.filter(~pl.col("x").is_in(train["x"].implode()))
    assert len(tested) > 0.8 * len(own)  # the others are in the sample, and so left the test
