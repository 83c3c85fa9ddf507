"""What a new user does first, in real processes and an empty folder."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_the_tutorial_runs_as_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    page = (HERE.parents[1] / "docs/tutorial.md").read_text()
    *steps, serve, ask = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)

    def run(script):
        return subprocess.check_output(["bash", "-ec", script], text=True)

    *_, predictions = map(run, steps)
    first, second = csv.DictReader(predictions.splitlines())
    assert (first["prediction"], second["prediction"]) == ("male", "female")
    assert {"penguins-explore.html", "sex.html"} <= {*os.listdir()}

    with subprocess.Popen([*shlex.split(serve), "--port", "0"], stdout=-1, text=True) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
            [row] = json.loads(run(ask.replace("localhost:8000", address)))["rows"]
        finally:
            server.terminate()
    assert row["p_male"] == pytest.approx(float(first["p_male"]), abs=1e-4)


def test_no_extra_is_needed_and_each_is_named():
    subprocess.run([sys.executable, HERE / "no_extras.py"], check=True)
