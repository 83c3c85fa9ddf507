import hashlib
import json
import os
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from importlib import import_module
from inspect import signature

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from internals import stored_types
from numpy.testing import assert_equal
from scipy import sparse

from fivefold import InputError, storage
from fivefold.runtime.basis import RadialBasis as Pair  # any stored class of two fields will do
from fivefold.storage import records
from fivefold.storage.types import TYPES, USER_ATTRIBUTES_FIELD

CONTENT = storage.encode(Pair(np.arange(5.0), {"a": (1, "é")}))
plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
leaves = plain | arrays(st.sampled_from(["f4", "i8", "?", "U3"]), (2, 3))
nests = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "value.ff"


def opened(content, path):
    path.write_bytes(content)
    return records.read_single_record(path)


@given(value=nests)
def test_values_come_back_equal(value, path):
    assert_equal(opened(storage.encode(value), path), value)


def test_labels_keep_their_types(path):
    labels = [
        date(2024, 3, 4),
        datetime(2024, 3, 4, 5),
        Decimal("1.10"),
        np.int8(3),
        np.float64(2),
        True,
        "01",
    ]
    back = opened(storage.encode(np.array(labels, object)), path)
    assert [(type(v), v) for v in back] == [(type(v), v) for v in labels]


def test_shared_objects_stay_shared(path):
    shared = [Pair(sparse.eye_array(3, format="csr"), np.ones(2))]
    back = opened(storage.encode(Pair(shared, shared)), path)
    assert back.centres is back.width
    assert_equal(back.centres[0].centres.toarray(), np.eye(3))


@given(at=st.integers(0, len(CONTENT) - 1), flip=st.integers(1, 255), cut=st.booleans())
def test_any_damage_is_refused(at, flip, cut, path):
    altered = CONTENT[:at] + bytes([CONTENT[at] ^ flip]) + CONTENT[at + 1 :]
    with pytest.raises(InputError, match=r"damaged|cut short|not a file"):
        opened(CONTENT[:at] if cut else altered, path)


def test_a_newer_format_is_refused(path):
    with pytest.raises(InputError, match="Upgrade fivefold"):
        opened(records._pack_header(records.VERSION + 1, 0, 0), path)


def test_a_file_past_the_limit_is_refused_unread(path):
    with pytest.raises(InputError, match="limit"):
        opened(records._pack_header(records.VERSION, 10, 2**50), path)


def test_a_foreign_object_is_refused_by_name():
    with pytest.raises(InputError, match="getcwd"):
        storage.encode(Pair(1, os.getcwd))


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.ff").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        storage.write_atomically(tmp_path / "model.ff", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def record_of(document, version=records.VERSION):
    text = json.dumps(document).encode()
    body = records._pack_header(version, len(text), 0) + text
    return body + hashlib.sha256(body).digest()


@pytest.mark.parametrize(
    ("version", "name", "fields", "message"),
    [
        (2, "L2", {"strength": 1, "power": 2}, "the field 'power' of L2"),
        (2, "L2", {}, "without its field 'strength'"),
        (2, "Standardize", {"mean_": 0}, "without its field 'scale_'"),
        (2, "Popen", {}, "the type 'Popen'"),
        (1, "penalties.L2", {"power": 2}, "the field 'power' of L2"),
    ],
)
def test_an_unknown_or_absent_field_is_refused(version, name, fields, message, path):
    with pytest.raises(InputError, match=message):
        opened(record_of({"object": [name, fields]}, version), path)


def test_an_absurd_shape_is_refused(path):
    with pytest.raises(InputError, match="does not know"):
        opened(record_of({"array": ["<f8", [10**25], 0]}), path)


@pytest.mark.parametrize("version", [1, 2])
def test_an_attribute_that_a_user_added_is_kept(version, path):
    fields = {"degree": 2} | (
        {"note": "mine"} if version == 1 else {USER_ATTRIBUTES_FIELD: {"dict": [["note", "mine"]]}}
    )
    name = "features.Polynomial" if version == 1 else "Polynomial"
    loaded = opened(record_of({"object": [name, fields]}, version), path)
    assert opened(storage.encode(loaded), path).note == "mine"


@pytest.mark.parametrize("name", sorted(stored_types().keys() - {"Deferred", "Foreign"}))
def test_the_table_of_types_names_each_class_s_own_fields(name):
    kind = TYPES[name]
    module, _, own = kind.class_path.rpartition(".")
    cls = getattr(import_module(module), own)
    declared = [one.name for one in fields(cls)] if is_dataclass(cls) else signature(cls).parameters
    grown = name.endswith("Summary") or name in (
        "NumberCells",
        "NumberPerformance",
        "RecordedProblem",
    )
    always = kind.attribute_by_field if grown else kind.required_fields  # older ones lack some
    assert {*declared} == {
        *(kind.attribute_by_field[field] for field in always),
        *kind.unsaved_attributes,
    }
