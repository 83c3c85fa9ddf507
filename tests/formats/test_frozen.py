"""The files that `freeze.py` made, with what they answered then."""

import json
import lzma
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from formats.answers import answers
from internals import stored_types
from numpy.testing import assert_allclose

import fivefold as ff

FOLDERS = [Path(__file__).parent / f"version_{version}" for version in (2, 3)]
EXPECTED = {folder: json.loads((folder / "expected.json").read_text()) for folder in FOLDERS}
FILES = [folder / name for folder in FOLDERS for name in EXPECTED[folder]["files"]]


def test_every_stored_type_is_in_a_frozen_file():
    content = b"".join(path.read_bytes() for path in FOLDERS[-1].iterdir() if path.is_file())
    frozen = {name.decode() for name in re.findall(rb'\{"object":\["(\w+)"', content)}
    assert frozen == stored_types().keys(), "Give each new type a case in tests/formats/freeze.py."


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_file_opens_whole_and_answers_as_it_did(path, tmp_path, monkeypatch):
    monkeypatch.chdir(path.parent)  # where its text encoder is
    was, saved = EXPECTED[path.parent]["files"][path.name], ff.load(path)
    given = answers(saved, was["rows"])
    for question, expected in was["answers"].items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(given[question], expected, rtol=1e-4, atol=1e-6)
        else:
            assert given[question] == expected
    ff.save(saved, tmp_path / path.name)  # this builds what a load defers


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_journal_resumes(folder, tmp_path):
    was, journal = EXPECTED[folder]["journal"], shutil.copy(folder / "search.journal", tmp_path)
    trials = was.get("trials", 1)
    model = ff.fit(folder / "table.csv", trials=trials + 1, journal=journal, **was["options"])
    assert (model.summary["resumed_trials"], model.summary["trials"]) == (trials, trials + 1)
    assert model.test_rows.tolist() == was["test_rows"]


def test_our_learners_inside_a_scikit_learn_pipeline_open_in_a_fresh_process(tmp_path):
    """Format 2 wrote the file, and asked its user to trust just this one type."""
    (tmp_path / "m.ff").write_bytes(lzma.decompress((FOLDERS[0] / "pipeline.ff.xz").read_bytes()))
    program = """import fivefold as ff
model = ff.load("m.ff", trusted=["fivefold.kernels.neighbours.DenseIndex"])
print(*model.predict([{"a": 1, "b": 1, "c": 0}, {"a": -1, "b": 0, "c": 0}]))"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert_allclose(list(map(float, printed.split())), [1.66, -0.4 / 3])


def test_a_journal_of_related_tables_resumes_with_the_features_that_it_recorded(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(FOLDERS[-1])
    monkeypatch.setattr("fivefold.related.planning.MAX_FEATURES", 3)  # as a later release might
    journal = shutil.copy("shop.journal", tmp_path)
    options = {"within": "14d", "related": "shop", "families": "linear", "trials": 2}
    model = ff.fit("shop/customers.csv", "orders", journal=journal, **options)
    assert (model.summary["resumed_trials"], model.summary["trials"]) == (1, 2)
