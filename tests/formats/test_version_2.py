"""The files that `freeze.py` made, with what they answered then."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from formats.answers import answers
from numpy.testing import assert_allclose

import fivefold as ff
from fivefold.storage.types import TYPES

FOLDER = Path(__file__).parent / "version_2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def test_every_stored_type_is_in_a_frozen_file():
    content = b"".join(path.read_bytes() for path in FOLDER.iterdir() if path.is_file())
    frozen = {name.decode() for name in re.findall(rb'\{"object":\["(\w+)"', content)}
    assert frozen == TYPES.keys(), "Give each new type a case in tests/formats/freeze.py."


@pytest.mark.parametrize("name", EXPECTED["files"])
def test_a_file_opens_whole_and_answers_as_it_did(name, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)  # where its text encoder is
    was, saved = EXPECTED["files"][name], ff.load(name)
    given = answers(saved, was["rows"])
    for question, expected in was["answers"].items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(given[question], expected, rtol=1e-4, atol=1e-6)
        else:
            assert given[question] == expected
    ff.save(saved, tmp_path / name)  # this builds what a load defers


def test_a_journal_resumes(tmp_path):
    was, journal = EXPECTED["journal"], shutil.copy(FOLDER / "search.journal", tmp_path)
    model = ff.fit(FOLDER / "table.csv", trials=2, journal=journal, **was["options"])
    assert (model.summary["resumed_trials"], model.summary["trials"]) == (1, 2)
    assert model.test_rows.tolist() == was["test_rows"]
