"""A forked process answers or says why it cannot, and never hangs."""

import subprocess
import sys

import pytest
from frames import PENGUINS

PROGRAM = """
import multiprocessing, sys
from fivefold import InputError, read_table

def rows(path):
    try:
        return len(read_table(path))
    except InputError as error:
        return error

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(rows, sys.argv[1:]).get(60))
    rows(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_fork_before_polars_has_run_and_after():
    command = [sys.executable, "-c", PROGRAM, PENGUINS]
    before, after = subprocess.check_output(command, text=True).splitlines()
    assert before == "344"
    assert after == "344" or "spawn" in after
