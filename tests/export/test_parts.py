"""Each converter against the code that it mirrors, in ONNX Runtime."""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import onnxruntime
import pytest
from internals import task_of
from numpy.testing import assert_allclose, assert_array_equal

from fivefold import losses
from fivefold.encoding import (
    Codes,
    Crosses,
    Encoder,
    LatentFactors,
    LinearSpline,
    OneHot,
    Scaled,
    TargetEncoder,
    Unscaled,
)
from fivefold.encoding.categories import lay_out_level_slots
from fivefold.errors import InputError
from fivefold.export.blend import convert_blend
from fivefold.export.encoders import convert_encoding
from fivefold.export.forest import convert_forest
from fivefold.export.graph import Graph
from fivefold.folds import SplitDesign, cross_validation_folds
from fivefold.hypotheses import MLP
from fivefold.learners.base import fit_features
from fivefold.learners.kernel_ridge import KernelMachine
from fivefold.learners.learner import Learner
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.learners.periodic_mlp import PeriodicMLP
from fivefold.learners.trees import BoostedTrees
from fivefold.optimizers import Adam
from fivefold.runtime.blend import Bag, BagMember, Blend
from fivefold.runtime.categories import SLOTS_PER_CROSSED_COLUMN, TargetEncoding
from fivefold.runtime.encoding import Encoding
from fivefold.runtime.links import ClassLink, NumberLink
from fivefold.runtime.merged_encodings import MergedEncodings
from fivefold.tables.rows import UNSEEN_LEVEL, Column, Rows
from fivefold.targets import Targets
from fivefold.tasks import Regression
from fivefold.tuning.members import constant_blend, member_from_learner

COLUMNS = (
    Column("a", "number"),
    Column("few", "category", tuple("abcd")),
    Column("offset", "number"),
    Column("when", "date"),
    Column("many", "category", tuple(map(str, range(70)))),
    Column("noon", "date"),
    Column("whole", "number"),
)
SQUARED = losses.Squared()
PLAIN = NumberLink(3.0, 2.0)


def table(rows, seed=0, odd=False):
    rng = np.random.default_rng(seed)
    values = np.column_stack(
        [
            rng.standard_normal(rows),
            rng.integers(0, 4, rows),
            1e9 + rng.random(rows),
            rng.integers(-(10**10), 10**10, rows),  # the years 1653 to 2286
            rng.integers(0, 70, rows),
            43_200 * rng.integers(-999, 999, rows),
            rng.integers(-2, 3, rows),
        ]
    )
    y = values[:, 0] * values[:, 6] + np.sin(values[:, 4]) + (values[:, 1] == 2)
    values[:, :5][rng.random((rows, 5)) < 0.07] = np.nan
    if odd:
        values[::11, [1, 4]], values[::13, 5:] = UNSEEN_LEVEL, np.nan
        values[::17, 0], values[::19, 6] = 3e38, -3e38
    return Rows(COLUMNS, values), y


ROWS, Y = table(600)
NEW = ROWS[:100].concatenate(table(500, seed=1, odd=True)[0])


def graph_of(convert, x):
    graph = Graph(map(str, count()))
    answer = convert(graph.add_input("x", x.dtype, [None, x.shape[1]]))
    return graph.to_model_proto({"y": (answer, [None, None])})


def run(convert, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph_of(convert, x).SerializeToString(), options)
    return session.run(None, {"x": x})[0]


def fitted(learner, y, rows=ROWS, weights=None):
    learner.features_, Z = fit_features(learner.features, rows, y, weights)
    return learner.fit_encoded(Z, y, weights)


def check(blend, rows=NEW, rtol=1e-9):
    answers = run(lambda x: convert_blend(blend, x), rows.values)
    assert_allclose(answers, blend.predict(rows).reshape(len(rows), -1), rtol=rtol)


def bag(learners, link):
    return Bag(tuple(map(member_from_learner, learners)), link)


def alone(learner, link):
    return Blend((bag([learner], link),), (1.0,))


@pytest.mark.parametrize(
    "block",
    [
        Unscaled(),
        Unscaled(8),
        LinearSpline(),
        OneHot(),
        OneHot(3, 9),
        Codes(),
        Codes(8),
        TargetEncoder(),
    ],
    ids=repr,
)
def test_blocks_agree_to_the_last_bit(block):
    encoder = Encoder([block]).fit(ROWS, Y)
    assert_array_equal(
        run(lambda x: convert_encoding(encoder.encoding_, x), NEW.values), encoder.transform(NEW)
    )


def test_format_1_s_means_of_pairs_are_the_same_alone_merged_and_exported():
    left, right = (
        replace(slots, sizes=np.minimum(slots.sizes, SLOTS_PER_CROSSED_COLUMN))
        for slots in (lay_out_level_slots(ROWS, [j]) for j in ROWS.column_positions("category")[:2])
    )
    tables = np.random.default_rng(0).random(
        (2, left.sizes[0] + SLOTS_PER_CROSSED_COLUMN**2, 2), np.float32
    )
    encodings = [Encoding((TargetEncoding(left, left, right, table),)) for table in tables]
    wide = MergedEncodings(encodings, NEW[:1])
    cells = (
        left.sizes[0]
        + left.slots_within_column(NEW) * SLOTS_PER_CROSSED_COLUMN
        + right.slots_within_column(NEW)
    )
    for table, encoding in zip(tables, encodings, strict=True):
        assert_array_equal(encoding(NEW)[:, 2:], table[cells[:, 0]])
        assert_array_equal(wide(NEW)[:, wide.positions_by_encoding[encoding]], encoding(NEW))
        assert_array_equal(run(partial(convert_encoding, encoding), NEW.values), encoding(NEW))


@pytest.mark.parametrize("scaling", ["standard", "robust", "range", "log"])
def test_scaled_numbers_agree(scaling):
    encoder = Encoder([Scaled(scaling)]).fit(ROWS, Y)
    answers = run(lambda x: convert_encoding(encoder.encoding_, x), NEW.values)
    assert_allclose(answers, encoder.transform(NEW), rtol=2e-7 if scaling == "log" else 0)


@pytest.mark.parametrize("step", [Crosses(), LatentFactors()], ids=repr)
def test_derived_columns_agree(step):
    def widened(rows):
        twin = np.random.default_rng(0).integers(0, 70, (len(rows), 1))
        return Rows((*COLUMNS, COLUMNS[4]), np.hstack([rows.values, twin]))

    (rows, y), new = table(3000), widened(NEW)
    rows, design = widened(rows), SplitDesign(np.zeros(3000, int), np.arange(3000))
    y = y + 3 * np.nan_to_num(np.sin(rows.values[:, [4, 7]])).prod(axis=1)
    encoder = Encoder([step]).fit(
        rows, y, None, cross_validation_folds(design, 2, np.random.default_rng(0))
    )
    assert encoder.encoding_.blocks
    answers = run(lambda x: convert_encoding(encoder.encoding_, x), new.values)
    assert_allclose(answers, encoder.transform(new), rtol=2e-7)


@pytest.mark.parametrize("size", [600, 150])
def test_a_kernel_machine_agrees(size):
    machine = KernelMachine(Encoder([Scaled("robust"), OneHot(3)]), size=size, steps=3, mixing=0.1)
    check(alone(fitted(machine, Y), PLAIN), rtol=1e-5)


def test_a_network_with_waves_agrees():
    network = PeriodicMLP(MLP((8, 8), "smooth_relu", dtype="float32", embedded=(8, 8)), 3)
    learner = Learner(Encoder([Scaled("robust"), Codes(8)]), network, optimizer=Adam(epochs=2))
    check(alone(fitted(learner, Y), NumberLink(30.0, 2.0)), rtol=1e-6)


def test_every_day_of_four_centuries_has_its_calendar():
    days = np.arange(-73_100, 73_100.0)[:, None]
    rows = Rows((Column("day", "date"),), 86_400 * days + 86_399.5)
    encoder = Encoder([Unscaled()]).fit(rows, days[:, 0])
    assert_array_equal(
        run(lambda x: convert_encoding(encoder.encoding_, x), rows.values), encoder.transform(rows)
    )


def test_blocks_with_nothing_to_encode_give_one_zero():
    rows = Rows(COLUMNS[:1], ROWS.values[:, :1])
    encoder = Encoder([OneHot(), Codes(), TargetEncoder()]).fit(rows, Y)
    assert_array_equal(
        run(lambda x: convert_encoding(encoder.encoding_, x), rows.values), np.zeros((600, 1))
    )


def trees(loss=SQUARED, **settings):
    settings = {"num_leaves": 12, "min_data_in_leaf": 3, "min_data_per_group": 5} | settings
    return BoostedTrees(Encoder([Unscaled(4), Codes()]), loss, 12, categories=2, settings=settings)


def test_rows_on_and_beside_each_split_go_the_same_way():
    learner = fitted(trees(cat_smooth=1), Y)
    forest, Z = learner.forest_, learner.features_[0].transform(ROWS)
    numeric = np.flatnonzero(~np.isnan(forest.threshold) & (abs(forest.threshold) < 1e38))
    assert 0 < len(numeric) < len(forest.threshold)
    cases = []
    for split in numeric:
        cut = forest.threshold[split]
        for value in (cut, np.nextafter(cut, np.inf), np.nextafter(cut, -np.inf), np.nan):
            cases.append(Z[::10].copy())
            cases[-1][:, forest.column[split]] = value
    X = np.vstack(cases)
    assert_allclose(run(lambda x: convert_forest(forest, x, 1), X), forest(X, 1), atol=1e-12)


def test_no_leaf_has_the_number_of_a_node():
    """ONNX Runtime 1.21 to 1.23 would take a root for a leaf."""
    graph = Graph(map(str, count()))
    convert_forest(fitted(trees(), Y).forest_, graph.add_input("x", np.float32, [None, None]), 1)
    [node] = [node for node in graph.nodes if node.op_type == "TreeEnsemble"]
    lists = {attribute.name: np.array(attribute.ints) for attribute in node.attribute}
    for side in ("true", "false"):
        leaves = lists[f"nodes_{side}nodeids"][lists[f"nodes_{side}leafs"] == 1]
        assert leaves.min() >= len(lists["nodes_featureids"])


def test_trees_that_never_split():
    stump = fitted(trees(min_data_in_leaf=400), Y)
    assert not stump.forest_.splits.any()
    check(alone(stump, PLAIN))
    grown = fitted(trees(), Y)
    grown.forest_ = stump.forest_ + grown.forest_ + stump.forest_ + grown.forest_
    check(alone(grown, PLAIN))


@pytest.mark.parametrize(
    ("loss", "logged"),
    [(SQUARED, False), (losses.Poisson(), False), (SQUARED, True), (losses.Absolute(), True)],
)
def test_number_links(loss, logged):
    task, targets = Regression(), Targets(np.floor(np.exp(Y / 2)))
    link = task.make_link(targets, loss, "logits", logged)
    learner = fitted(trees(loss), link.transform_target(targets.y))
    check(alone(learner, task.calibrate_link(link, np.zeros(len(targets)), targets, loss, False)))


def test_extra_trees():
    forest = trees(extra_trees=True, bagging_fraction=0.7, bagging_freq=1, num_leaves=100)
    check(alone(fitted(forest, Y), PLAIN))


@pytest.mark.parametrize(
    ("count", "known"), [(2, [0, 1]), (4, [0, 1, 2, 3]), (4, [0, 2, 3]), (4, [1, 3])]
)
def test_a_calibrated_blend_of_learners_that_may_have_missed_classes(count, known):
    y = np.array(known)[np.digitize(Y, [-1, 0, 1][: len(known) - 1])]
    shares = np.arange(1, count + 1) / (count * (count + 1) / 2)
    boosted = fitted(trees(losses.CrossEntropy()), y)
    voters = [fitted(KNNClassifier(k, features=Encoder([Scaled()])), y) for k in (3, 9)]
    bags = (
        bag([boosted], ClassLink("logits", shares, 9.0, 0.2)),
        bag(voters, ClassLink("votes", shares, 0.9, -0.1)),
    )
    check(Blend(bags, (0.7, 0.3), ClassLink("probabilities", shares, 1.1, 0.1)))


@pytest.mark.parametrize("count", [0, 2, 3])
def test_constant(count):
    targets = Targets(np.arange(10) % count if count else Y)
    check(constant_blend(task_of(range(count) or None), targets, SQUARED))


@pytest.mark.parametrize("say", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 7, 150])
@pytest.mark.parametrize("weighted", [False, True])
def test_neighbours_share_ties_and_count_weight(say, k, weighted):
    """On a small grid, hundreds of rows are tied, many of them at distance zero."""
    train, new = (Rows(COLUMNS[1::5], rows.values[:, 1::5]) for rows in (ROWS, NEW))
    weights = np.random.default_rng(0).lognormal(-1, 1.5, 600) if weighted else None
    learner = KNNRegressor(k, say, Encoder([Scaled("range"), OneHot()]))
    check(alone(fitted(learner, Y, train, weights), PLAIN), new)


def test_neighbours_answer_any_number_of_rows(monkeypatch):
    monkeypatch.setattr("fivefold.export.neighbours._CELLS_PER_BATCH", 600 * 7)
    blend = alone(fitted(KNNRegressor(5, "distance", Encoder([Scaled("robust")])), Y), PLAIN)
    for rows in (1, 6, 7, 8, 50):
        check(blend, NEW[-rows:])
    assert run(lambda x: convert_blend(blend, x), NEW.values[:0]).shape == (0, 1)


def test_a_shared_encoder_is_emitted_once():
    first, second = fitted(trees(), Y), fitted(trees(num_leaves=3), Y)
    second.features_ = first.features_

    def steps(*learners):
        blend = Blend((bag(learners, PLAIN),), (1.0,))
        return [
            n.op_type for n in graph_of(lambda x: convert_blend(blend, x), NEW.values).graph.node
        ]

    assert steps(first, second).count("TreeEnsemble") == 2
    assert steps(first, second).count("Gather") == steps(first).count("Gather")


def test_an_unknown_learner_is_refused_by_name():
    class Oracle:
        pass

    with pytest.raises(InputError, match="Oracle has no ONNX form"):
        check(Blend((Bag((BagMember(Encoding(), (), Oracle()),), PLAIN),)))
