import numpy as np
import polars as pl
import pytest
from frames import codes, message

import fivefold as ff
from fivefold.checks.target_outliers import find_outlier_values

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}


def table(rows=500, seed=0, **marked):
    """y is near 50. `at_7=99999` puts that value in row 7."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    y = 50 + 8 * x + 2 * rng.normal(size=rows)
    for name, value in marked.items():
        y[int(name.removeprefix("at_"))] = value
    return pl.DataFrame({"x": x, "z": z, "y": y})


def found(y, **others):
    return find_outlier_values(np.asarray(y, float), pl.DataFrame(others)).tolist()


def r2(model):
    return model.summary["test"]["scores"]["r2"]["value"]


@pytest.mark.parametrize(
    "extra", [[99999], [-999], [5023.4], [-9999, 9999], [7000, 81000], [-200] * 90, [999] * 900]
)
def test_slips_and_markers_are_found(extra):
    assert found([*table()["y"], *extra]) == sorted(set(extra))


def test_a_marker_among_few_values_or_near_a_wide_range_is_found():
    wide = np.random.default_rng(0).uniform(2, 1500, 300)
    assert found([1, 2, 3, 4, 5] * 20 + [99] * 4) == [99]
    assert found([*wide, *[-99] * 9]) == [-99]
    marked = np.append(wide, [-200] * 9)
    assert found(marked) == []  # it may be a lost stake
    assert found(marked, a=marked[::-1], b=np.roll(marked, 50)) == [-200]


@pytest.mark.parametrize("rows", [40, 400, 4000])
def test_heavy_tails_and_true_piles_stay(rows):
    rng, fired = np.random.default_rng(0), 0
    for _ in range(30):
        amounts, usual = rng.lognormal(7, 2, rows), rng.normal(1000, 10, rows)
        none = rng.random(rows) < 0.8
        tails = amounts, rng.pareto(1.2, rows), rng.standard_t(2, rows), np.exp(0.3 * usual - 300)
        piles = amounts * ~none, usual * none, amounts.clip(max=9999), 10.0 ** (np.arange(rows) % 5)
        fired += sum(bool(found(y)) for y in (*tails, *piles))
    assert fired <= 1


def test_a_far_value_that_a_column_foretells_stays():
    x, y = (table()[name].to_numpy().copy() for name in "xy")
    y[0] = 5000
    assert found(y, x=x) == found(y, same=np.where(y == 5000, 5000, x)) == [5000]
    assert found(y, size=np.where(y == 5000, 600, x)) == []
    y[:20] = 5000
    assert found(y, plan=np.where(y == 5000, "large", "small")) == []
    assert found(y, plan=np.where(x > 0, "large", "small")) == [5000]


def test_it_is_left_out_of_training_test_evaluation_and_refit(tmp_path):
    ff.fit(table(at_7=99999), "y", **QUICK).save(tmp_path / "model.ff")
    model = ff.load(tmp_path / "model.ff")
    assert r2(model) > 0.9 and codes(model) == {"far_target"}
    assert "y is 99999" in message(model, "far_target")
    assert model.summary["training_rows"] + model.summary["test"]["rows"] == 499
    for rows, value in ((8, 99999), (200, -7000)):
        new = table(rows, 1, at_0=value)
        with pytest.warns(UserWarning, match=f"y is {value}"):
            assert model.evaluate(new)["rmse"] == model.evaluate(new[1:])["rmse"]
    assert r2(model.refit(table(seed=2, at_3=-999))) > 0.9


def test_a_test_table_is_screened_but_a_shift_of_all_its_rows_counts():
    model = ff.fit(table(), "y", test=table(100, 1, at_5=99999), **QUICK)
    assert r2(model) > 0.9 and model.summary["test"]["rows"] == 99
    cents = table(100, 1).with_columns(pl.col("y") * 100)
    assert model.evaluate(cents)["rmse"]["value"] > 4000


def test_the_kind_number_says_that_it_is_real():
    model = ff.fit(table(at_7=99999), "y", kinds={"y": "number"}, **QUICK)
    assert model.summary["training_rows"] + model.summary["test"]["rows"] == 500
    assert "far_target" not in codes(model)


def test_the_row_still_counts_for_another_target():
    frame = table(at_7=99999).with_columns(w=table()["y"] + pl.col("z"))
    model = ff.fit(frame, ["y", "w"], test_size=0, **QUICK)
    assert [part.summary["training_rows"] for part in model.targets.values()] == [499, 500]
    assert codes(model) == {"far_target"}


def test_a_pile_of_minus_one_is_a_marker_unless_the_scale_runs_down_to_it():
    assert found(np.append(np.arange(20.0, 90), [-1] * 9)) == [-1]
    assert found(np.append(np.arange(0.0, 70), [-1] * 9)) == []
