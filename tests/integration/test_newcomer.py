"""What a new user does first, in real processes and an empty folder."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from manual import ROOT, run_command, run_examples

import fivefold as ff

TUTORIAL = ROOT / "docs/tutorial.md"


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The tutorial's folder and Python names, once it has printed all that it shows."""
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        return folder, run_examples(TUTORIAL)


@pytest.fixture(autouse=True)
def command_on_the_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_the_tutorial_s_server_answers_as_its_model_does(tutorial):
    _, names = tutorial
    names["model"].save("model.ff")
    serve, ask = re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    with subprocess.Popen([*shlex.split(serve), "--port", "0"], stdout=-1, text=True) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
            answer = run_command(ask.replace("localhost:8000", f"--silent {address}"))
        finally:
            server.terminate()
    [row] = json.loads(answer)["rows"]
    assert [row["prediction"]] == pytest.approx(names["model"].predict(names["row"]))


def test_the_monthly_job_reports_each_month_and_puts_the_new_model_in_place(tutorial):
    folder, names = tutorial
    page = (ROOT / "docs/monitor-and-refit.md").read_text()
    [script] = re.findall(r"#!/bin/sh.*?(?=```)", page, re.DOTALL)
    Path("data").mkdir()
    shutil.copy(folder / "history.csv", "data/2024-05.csv")
    names["model"].save("model.ff")

    def job(month):
        return subprocess.run(["sh", "-c", script, "monthly.sh", month]).returncode

    for month, name, code in (("2024-06", "june", 0), ("2024-07", "july", 1)):
        shutil.copy(folder / f"{name}.csv", f"data/{month}.csv")
        assert job(month) == code
        assert ff.load("model.ff").summary["trained_through"].startswith(month)
    assert "is worse than expected" in Path("reports/2024-07.html").read_text()
    assert job("2024-07") == 2  # its rows have now been trained on


def test_no_extra_is_needed_and_each_is_named():
    subprocess.run([sys.executable, Path(__file__).with_name("no_extras.py")], check=True)
