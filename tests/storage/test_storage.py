import os
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_equal
from scipy import sparse

from fivefold import InputError, storage


@dataclass(frozen=True)
class Pair:
    left: object
    right: object


TYPES = {"Pair": Pair}
CONTENT = storage.encode(Pair(np.arange(5.0), {"a": (1, "é")}), TYPES)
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
    return storage.read(path, TYPES)


@given(value=nests)
def test_values_come_back_equal(value, path):
    assert_equal(opened(storage.encode(value, TYPES), path), value)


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
    back = opened(storage.encode(np.array(labels, object), TYPES), path)
    assert [(type(v), v) for v in back] == [(type(v), v) for v in labels]


def test_shared_objects_stay_shared(path):
    shared = [Pair(sparse.eye_array(3, format="csr"), np.ones(2))]
    back = opened(storage.encode(Pair(shared, shared), TYPES), path)
    assert back.left is back.right
    assert_equal(back.left[0].left.toarray(), np.eye(3))


@given(at=st.integers(0, len(CONTENT) - 1), flip=st.integers(1, 255), cut=st.booleans())
def test_any_damage_is_refused(at, flip, cut, path):
    altered = CONTENT[:at] + bytes([CONTENT[at] ^ flip]) + CONTENT[at + 1 :]
    with pytest.raises(InputError, match=r"damaged|cut short|not a file"):
        opened(CONTENT[:at] if cut else altered, path)


def test_a_newer_format_is_refused(path):
    with pytest.raises(InputError, match="Upgrade fivefold"):
        opened(storage._head(storage.VERSION + 1, 0, 0), path)


def test_a_file_past_the_limit_is_refused_unread(path):
    with pytest.raises(InputError, match="limit"):
        opened(storage._head(storage.VERSION, 10, 2**50), path)


def test_a_foreign_object_is_refused_by_name():
    with pytest.raises(InputError, match="getcwd"):
        storage.encode(Pair(1, os.getcwd), TYPES)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.ff").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        storage.write_atomically(tmp_path / "model.ff", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
