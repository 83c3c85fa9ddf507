"""`fivefold fit` as a process that is stopped from outside."""

import signal
import subprocess
import sys
import time

from frames import PENGUINS, codes
from numpy.testing import assert_array_equal

import fivefold as ff


def test_a_killed_search_goes_on_to_the_unbroken_result(tmp_path):
    journal = tmp_path / "search.journal"
    flags = ["--target", "sex", "--trials", "200", "--folds", "2", "--journal", journal]
    with subprocess.Popen(
        [sys.executable, "-m", "fivefold", "fit", PENGUINS, *flags], cwd=tmp_path
    ) as run:
        while run.poll() is None and not (journal.exists() and journal.stat().st_size > 120_000):
            time.sleep(0.01)
        run.send_signal(signal.SIGKILL)
    resumed = ff.fit(PENGUINS, "sex", trials=12, folds=2, journal=journal)
    unbroken = ff.fit(PENGUINS, "sex", trials=12, folds=2)
    assert resumed.summary["resumed_trials"] > 0
    assert_array_equal(resumed.predict_proba(PENGUINS), unbroken.predict_proba(PENGUINS))


def test_sigterm_to_a_real_process_saves_the_best_so_far(tmp_path):
    command = [sys.executable, "-m", "fivefold", "fit", PENGUINS, "--target", "species"]
    command += ["--budget", "600"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "so far" in line)
        process.terminate()
        process.communicate(timeout=120)
    model = ff.load(tmp_path / "penguins.ff")
    assert (process.returncode, "interrupted" in codes(model)) == (0, True)
    assert model.summary["test"]["scores"]["accuracy"]["value"] > 0.9
