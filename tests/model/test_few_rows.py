"""A few rows go through the fused blend, which must answer as the blend itself does."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from frames import FORMAT_1, mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import with_blend
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff
from fivefold.encoding.categories import lay_out_level_slots
from fivefold.runtime.additive import AdditiveTerm, CategoryBinner, NumberBinner
from fivefold.runtime.blend import Bag, Blend
from fivefold.runtime.crosses import CrossTargetEncoding
from fivefold.runtime.encoding import Encoding
from fivefold.runtime.fused_blend import FusedBlend
from fivefold.runtime.merged_encodings import MergedEncodings

COMMAND = """
import sys
from fivefold.cli import main
try:
    main()
finally:
    print({"numba", "pandas", "scipy.sparse", "scipy.special"} & set(sys.modules), file=sys.stderr)
"""


def assert_fused_agrees(blend, rows):
    fused, expected = FusedBlend(blend, rows[:1]), blend.predict(rows[:12])
    assert_allclose(fused.predict(rows[:12]), expected, rtol=1e-9)
    assert_allclose(fused.predict(rows[3:4]), expected[3:4], rtol=1e-6)
    return fused


def trees(task, **options):
    return ff.fit(mixed(task, 120), "y", families="trees", trials=1, folds=2, **options)


@pytest.fixture(scope="module")
def multiclass():
    return trees("multiclass")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_kind_of_member_of_format_1():
    for name in json.loads((FORMAT_1 / "more.json").read_text())["models"]:
        model = ff.load(FORMAT_1 / name)
        assert_fused_agrees(model._pipeline.blend, model._parse_rows(FORMAT_1 / "shops.csv"))


def test_trees_with_a_log_link():
    model = trees("regression", loss="poisson")
    assert assert_fused_agrees(
        model._pipeline.blend, model._parse_rows(mixed(rows=12))
    ).slice_and_log_link_by_bag


def test_several_targets():
    table = mixed("regression", 120).with_columns(z=pl.col("a") * 3 - pl.col("y"))
    model = ff.fit(table, ["y", "z"], families="linear", trials=1, folds=2)
    assert_allclose(model.predict(table.row(0, named=True)), model.predict(table)[:1])


def test_walked_bags_beside_those_of_parts_that_it_has_never_heard_of(multiclass):
    [bag], rows = multiclass._pipeline.blend.bags, multiclass._parse_rows(mixed(rows=12))

    def disguised(member):
        blocks = tuple(lambda rows, block=block: block(rows) for block in member.encoding.blocks)
        return replace(member, encoding=Encoding(blocks))

    def lacking_a_class(member):
        return replace(member, predictor=replace(member.predictor, outputs=1), known=np.arange(2))

    def doubled(member):
        return replace(member, predictor=lambda Z: 2 * member.predictor(Z))

    changes = disguised, lacking_a_class, doubled
    others = [Bag(tuple(map(change, bag.members)), bag.link) for change in changes]
    fused = assert_fused_agrees(Blend((*others, bag), (0.1, 0.2, 0.3, 0.4)), rows)
    assert list(fused.slice_and_log_link_by_bag) == [others[0], bag]


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_merged_terms_and_crosses_are_each_ones_own(multiclass, seed):
    rng, rows = np.random.default_rng(seed), multiclass._parse_rows(mixed(rows=40))
    rows.values[rng.random(rows.values.shape) < 0.1] = np.nan
    axes = [
        CategoryBinner(s := lay_out_level_slots(rows, [j]), rng.permutation(s.sizes[0]))
        for j in (2, 3)
    ]
    for j, part in (0, None), (1, None), (4, None), (4, 0), (4, 2):
        values = NumberBinner(j, part, np.empty(0)).values_to_bin(
            rows
        )  # so that some lie on an edge
        edges = rng.choice(values[~np.isnan(values)], rng.integers(5))
        axes.append(NumberBinner(j, part, np.unique(edges)))

    def some(count):
        return tuple(axes[j] for j in rng.choice(len(axes), count, replace=False))

    def cross():
        own, strides = some(3), rng.integers(0, 3, (3, 2))
        keys = np.unique(rng.integers(0, 200, 150))
        table = rng.random((len(keys) + 1, 2), np.float32)
        return CrossTargetEncoding(own, strides, np.array([0, 100]), keys, table)

    encodings = [
        Encoding((AdditiveTerm(some(1)), cross(), AdditiveTerm(some(2))))
        for _ in range(seed % 3 + 1)
    ]
    wide = MergedEncodings(encodings, rows[:1])
    assert len(wide.encoders_with_output_slices) == 2
    for encoding in encodings:
        assert_array_equal(wide(rows)[:, wide.positions_by_encoding[encoding]], encoding(rows))


def test_the_command_answers_a_few_rows_without_the_slow_imports(multiclass, tmp_path):
    table, bags = mixed("multiclass", 120), multiclass._pipeline.blend.bags
    for family in ("kernel", "mlp"):
        bags += ff.fit(table, "y", families=family, trials=1, folds=2)._pipeline.blend.bags
    kinds = [type(bag.members[0].predictor).__name__ for bag in bags]
    assert kinds == ["TreeEnsemble", "KernelExpansion", "PeriodicNetwork"]
    (model := with_blend(multiclass, Blend(bags, (0.2, 0.3, 0.5)))).save(tmp_path / "model.ff")
    (new := mixed(rows=120)[:40]).write_csv(tmp_path / "new.csv")
    command = [sys.executable, "-c", COMMAND, "predict", "model.ff", "new.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr == "set()\n"
    written = np.loadtxt(done.stdout.splitlines()[1:], delimiter=",", usecols=(1, 2, 3))
    assert_allclose(written, model.predict_proba(new), rtol=1e-6)
