from datetime import date

import numpy as np
import pandas as pd
import pytest
from internals import target_in
from numpy.testing import assert_array_equal

from fivefold import InputError
from fivefold.tables import ReadSettings, parse_table


def learn(source, task=None, positive=None, metric=None, **options):
    source = source if hasattr(source, "stat") else pd.DataFrame({"y": source})
    table = parse_table(source, ReadSettings(**options), "Y")
    metric = {"regression": "rmse", "classification": "accuracy"}.get(metric)
    return target_in(table, "y", task=task, positive=positive, metric=metric)[0], table


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [1, -1],
        [0.5, 1.5],
        np.array([0.1, 0.2], np.float32),
        ["01", "1"],
        ["0", "1"],
        ["true", "false"],
        [" a", "a", "A"],
        ["None", "NA", "Mild"],
        [date(2024, 1, 1), date(2024, 1, 2)],
        pd.Categorical([30, 10, 11, 12], [10, 11, 12, 30, 99]),
        pd.Categorical(["b", "a"], ["c", "b", "a"]),
    ],
    ids=str,
)
def test_labels_keep_their_values_and_type(labels):
    target, table = learn(labels)
    given = pd.Series(labels).tolist()
    back = target.classes[target.values(table).astype(int)].tolist()
    assert back == given and list(map(type, back)) == list(map(type, given))
    assert target.classes.tolist() == sorted(given)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("None Mild None", ["Mild", "None"]),
        ("01 1 1", ["01", "1"]),
        ("0 1 NA", [0, 1]),
        ("None 1", ["1", "None"]),
        ("+ - +", ["+", "-"]),
        ("Yes Yes yes No", ["No", "Yes"]),
    ],
)
def test_labels_in_a_file(write, cells, classes):
    target, table = learn(write("x,y\n" + "".join(f"1,{cell}\n" for cell in cells.split())))
    assert target.classes.tolist() == classes
    assert [n.code for n in table.notices] == ["merged_levels"] * ("yes" in cells)


def test_kinds_keeps_spellings_of_labels_apart(write):
    target, _ = learn(write("x,y\n1,AA\n2,Aa\n3,aa\n"), kinds={"y": "category"})
    assert target.classes.tolist() == ["AA", "Aa", "aa"]


@pytest.mark.parametrize(
    ("labels", "options", "task"),
    [
        (list(range(25, 347)), {}, "regression"),
        (list(range(3, 9)) * 9, {}, "regression"),
        (np.random.default_rng(0).poisson(3, 500), {}, "regression"),
        (list(range(10)) * 9, {}, "multiclass"),
        (list(range(3)) * 9, {}, "multiclass"),
        (list(range(1, 6)) * 9, {"metric": "regression"}, "regression"),
        (list(range(3, 9)) * 9, {"metric": "classification"}, "multiclass"),
        ([0, 1], {"task": "multiclass"}, "binary"),
        (["1", "2.5"], {"task": "regression"}, "regression"),
        (["1.5", "2.5", "3.25", "?"], {}, "regression"),
    ],
)
def test_task(labels, options, task):
    assert learn(labels, **options)[0].task == task


@pytest.mark.parametrize(
    ("labels", "given", "positive"),
    [
        (["Cardiac"] + ["NonCardiac"] * 4, None, "Cardiac"),
        (["no"] + ["yes"] * 4, None, "yes"),
        ([0] + [1] * 4, None, 1),
        ([0, 1], "0", 0),
        ([0.0, 1.0], 0, 0.0),
        ([False, True], "False", False),
        (["No", "Yes"], "no", "No"),
    ],
)
def test_positive(labels, given, positive):
    target, _ = learn(labels, positive=given)
    assert target.classes[target.positive] == positive


def test_missing_and_infinite_targets():
    for last in (2.5, 1.0):
        target, table = learn([0.0, np.nan, np.inf, 1.0, last])
        assert_array_equal(target.values(table), [0, np.nan, np.nan, 1, last])


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([], {}, "no rows"),
        ([1], {}, "one row"),
        ([1, 1], {}, "one class"),
        ([None, None], {}, "empty"),
        ([1, 2, 3], {"task": "binary"}, "3 different"),
        (["a", "b"], {"task": "regression"}, "needs numbers"),
        (["a", "b"], {"positive": "c"}, "classes are"),
        ([f"c{i}" for i in range(1001)] * 2, {}, "1,000 classes"),
    ],
)
def test_refusals(labels, options, cause):
    with pytest.raises(InputError, match=cause):
        learn(labels, **options)


def test_new_labels(write):
    target, table = learn(["No", "Yes"])
    assert target.values(table.layout.read(write("y\nYES\nno\n"), ["y"])).tolist() == [1, 0]
    with pytest.raises(InputError, match="'Maybe'"):
        target.values(table.layout.read(write("y\nMaybe\n"), ["y"]))
    target, table = learn([0, 1])
    with pytest.raises(InputError, match="another type"):
        target.values(table.layout.read(write("y\n1\nyes\n"), ["y"]))


@pytest.mark.parametrize("form", ["{} min", "{} kg", "€{}K"])
def test_a_target_with_a_unit(form):
    target, table = learn([form.format(i % 12 + 1) for i in range(120)])
    assert target.task == "regression" and f"in {form.strip('{} K')}" in target.reason
    assert target.values(table)[2] == (3000 if "K" in form else 3)


def test_a_few_amounts_are_classes_unless_a_number_is_asked_for():
    terms = pd.DataFrame({"y": ["36 months", "60 months", "12 months"] * 9})
    assert parse_table(terms, ReadSettings(), "y").frame["y"][0] == "36 months"
    assert parse_table(terms, ReadSettings(), "y", numeric_target=True).frame["y"][0] == 36


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    ("odd", "classes", "codes"),
    [
        ("#N/A", 2, []),
        ("#DIV/0!", 2, []),
        ("Yes", 2, ["merged_levels"]),
        ("n/a", 2, ["marker_class"]),
        ("-", 2, ["marker_class"]),
        ("maybe", 3, []),
    ],
)
def test_an_odd_label_among_yes_and_no(write, in_file, odd, classes, codes):
    labels = ["yes", "yes", "no", odd]
    source = write("x,y\n" + "".join(f"1,{label}\n" for label in labels)) if in_file else labels
    target, table = learn(source)
    assert len(target.classes) == classes and [n.code for n in table.notices] == codes
    assert all(repr(odd) in notice.message for notice in table.notices)
    new = table.layout.read(pd.DataFrame({"y": [odd]}), ["y"])
    assert np.isnan(target.values(new)[0]) == (odd not in ("Yes", "maybe"))


@pytest.mark.parametrize(
    ("labels", "classes", "codes"),
    [
        (["cat", "Cat", "dog", "eel"], 3, ["merged_levels"]),
        (["a", "A", "b"], 3, []),
        (["cat", "dog", "NULL", "?"], 2, ["marker_class"]),
        (["EU", "NA", "AS"], 3, []),
        (["mild", "none", "severe"], 3, []),
        (["fraud", "n/a"], 2, []),
    ],
    ids=str,
)
def test_which_labels_of_a_frame_are_classes(labels, classes, codes):
    target, table = learn(labels)
    assert len(target.classes) == classes and [n.code for n in table.notices] == codes


def test_a_stray_word_among_counts_is_a_gap_and_among_numbered_classes_a_class():
    counts = [str(20 + j % 25) for j in range(120)]
    target, table = learn([*counts, "ask Ann"])
    assert_array_equal(target.values(table), [*map(float, counts), np.nan])
    assert learn(counts + ["other"] * 8)[0].task == "multiclass"
    assert learn([*(str(j % 20) for j in range(120)), "other"])[0].task == "multiclass"
