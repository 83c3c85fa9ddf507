"""The manual's script for a scheduler, on the manual's three months."""

import os
import re
import subprocess
import sys
from pathlib import Path

from manual import ROOT, run_examples

import fivefold as ff


def test_it_reports_each_month_and_puts_the_new_model_in_place(tmp_path):
    made = run_examples(page := ROOT / "docs" / "second-month.md")
    [script] = re.findall(r"#!/bin/sh.*?(?=```)", page.read_text(), re.DOTALL)
    (data := tmp_path / "data").mkdir()
    made["old"].write_csv(data / "2024-05.csv")
    made["model"].save(tmp_path / "model.ff")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def job(month):
        command = ["sh", "-c", script, "monthly.sh", month]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}).returncode

    for month, name, code in (("2024-06", "june", 0), ("2024-07", "july", 1)):
        made[name].write_csv(data / f"{month}.csv")
        assert job(month) == code
        assert ff.load(tmp_path / "model.ff").summary["trained_through"].startswith(month)
    assert "is worse than expected" in (tmp_path / "reports" / "2024-07.html").read_text()
    assert job("2024-07") == 2  # its rows have now been trained on
