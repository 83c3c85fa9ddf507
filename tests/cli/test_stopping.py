"""Nothing is lost to a signal, a full disk or a closed pipe."""

import json
import os
import pty
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from frames import PENGUINS, codes, mixed

import fivefold as ff
from fivefold.fitting import steps, target_finishing
from fivefold.storage import documents
from fivefold.tuning.search import Search

FIT = "fit", PENGUINS, "--target", "species", "--families", "linear"


@pytest.fixture(autouse=True)
def exits_are_raised(monkeypatch):
    monkeypatch.setattr(os, "_exit", sys.exit)


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def point(monkeypatch):
    """Points standard output or error at a file or descriptor."""
    with ExitStack() as stack:
        yield lambda name, file: monkeypatch.setattr(
            sys, name, stack.enter_context(open(file, "w"))
        )
        monkeypatch.undo()


def signalled(monkeypatch, owner, name, *numbers, when=lambda *_: True):
    """This process gets the signals as `owner.name` starts."""
    original = getattr(owner, name)

    def replacement(*arguments, **more):
        for number in numbers if when(*arguments) else ():
            assert callable(signal.getsignal(number))
            signal.raise_signal(number)
        return original(*arguments, **more)

    monkeypatch.setattr(owner, name, replacement)


@pytest.mark.parametrize("limit", [("--budget", 600), ("--trials", 600)])
def test_repeated_sigterms_end_a_search_once(run, monkeypatch, limit):
    signalled(
        monkeypatch, Search, "_collect_finished", signal.SIGTERM, when=lambda s, _: s.outcomes
    )
    before = signal.getsignal(signal.SIGTERM)
    assert run(*FIT, *limit)[0] == 0
    assert "interrupted" in codes(ff.load("penguins.ff"))
    assert signal.getsignal(signal.SIGTERM) is before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("stage", [(target_finishing, "choose_final_blend"), (ff.Model, "save")])
def test_a_signal_after_the_search_loses_nothing(run, monkeypatch, stage, number):
    signalled(monkeypatch, *stage, number)
    code, out, _ = run(*FIT, "--trials", 1)
    assert (code, "log_loss" in out, ff.load("penguins.ff").summary["trials"]) == (0, True, 1)


@pytest.mark.parametrize("stage", [(steps, "read_table_or_sample"), (Search, "_submit_trial")])
def test_sigterm_before_any_result_keeps_the_old_file(run, monkeypatch, stage):
    signalled(monkeypatch, *stage, signal.SIGTERM)
    ff.save(ff.Learner(), "old.ff")
    old = Path("old.ff").read_bytes()
    code, _, errors = run(*FIT, "--out", "old.ff")
    assert (code, Path("old.ff").read_bytes()) == (143, old)
    assert "Nothing was saved" in errors


@pytest.mark.parametrize(("number", "refitted"), [(signal.SIGTERM, False), (signal.SIGINT, True)])
def test_sigterm_does_not_wait_for_a_refit(run, monkeypatch, number, refitted):
    signalled(monkeypatch, target_finishing, "choose_final_blend", number)
    _, out, _ = run(*FIT, "--trials", 1, "--refit-all")
    assert ("retrained" in out) == ff.load("penguins.ff").summary["refit_all"] == refitted


def test_a_second_ctrl_c_stops_at_once(run, monkeypatch):
    signalled(monkeypatch, target_finishing, "choose_final_blend", signal.SIGINT, signal.SIGINT)
    assert run(*FIT, "--trials", 1)[0] == 130


def test_the_library_installs_no_handler(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: pytest.fail("a handler was installed"))
    assert ff.fit(mixed(), "y", trials=1).summary["trials"] == 1


@pytest.mark.parametrize(("out", "report"), [("/dev/full", "kept"), ("kept", "/dev/full")])
def test_a_full_disk_loses_neither_the_scores_nor_the_other_file(run, out, report):
    code, shown, errors = run(*FIT, "--trials", 1, "--json", "--out", out, "--report", report)
    assert (code, json.loads(shown)["trials"]) == (2, 1)
    assert errors.endswith("Cannot write /dev/full: No space left on device. Wrote kept.\n")
    assert Path("kept").stat().st_size > 1000


def test_a_closed_pipe_stops_nothing(run, point):
    for name in ("stdout", "stderr"):
        reader, writer = os.pipe()
        os.close(reader)
        point(name, writer)
    assert run(*FIT, "--trials", 1, "--report", "r.html")[0] == 0
    assert ff.load("penguins.ff").summary["trials"] == 1
    assert "</html>" in Path("r.html").read_text()


@pytest.mark.parametrize("command", ["predict", "evaluate", "--help"])
def test_output_to_a_full_disk_is_one_line(run, point, capfd, command):
    ff.fit(mixed(), "y", trials=1).save("m.ff")
    mixed(seed=1).write_csv("t.csv")
    capfd.readouterr()
    point("stdout", "/dev/full")
    code, _, errors = run(command, "m.ff", "t.csv")
    assert (code, errors) == (
        2,
        "Error: Cannot write to standard output: No space left on device.\n",
    )


@pytest.mark.parametrize("shape", [[10**25], [0, 10**15], [-1], ["a", 10**12], [2**31, 2**31], 1.5])
def test_a_model_file_with_an_absurd_shape_is_one_line(run, monkeypatch, shape):
    with monkeypatch.context() as patch:
        patch.setattr(documents.DocumentWriter, "write_array", lambda *_: ["<f8", shape, 0])
        ff.save(ff.PCA(1).fit(np.eye(3)), "m.ff")
    code, _, errors = run("predict", "m.ff", PENGUINS)
    assert (code, errors.count("\n"), "does not know" in errors) == (2, 1, True)


def test_no_command_sends_a_tables_escapes_to_a_terminal(run, point):
    escape = "\x1b]0;owned\x07\x9b2J"
    frame = mixed()[:60].with_columns(y=pl.col("y") + escape).rename({"a": f"a{escape}"})
    frame.write_csv("t.csv")
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    name = os.ttyname(terminal)
    point("stdout", terminal)
    point("stderr", name)
    frame[:4].write_csv("few.csv")
    for command in (
        ["fit", "t.csv", "--target", "y", "--trials", 1],
        ["predict", "t.ff", "few.csv", "--keep", "y", "--explain"],
        ["predict", "t.ff", "few.csv", "--out", name],
        ["predict", "t.ff", "few.csv", "--keep", "absent"],
        ["cluster", "t.csv", "--clusters", 2, "--drop", "due", "--drop", "b"],
    ):
        run(*command)
        shown = b""
        with suppress(BlockingIOError):
            while True:
                shown += os.read(screen, 4096)
        assert b"owned" in shown
        assert not any(raw in shown.decode() for raw in ("\x1b]", "\x07", "\x9b"))
    os.close(screen)
    run("predict", "t.ff", "few.csv", "--out", "exact.csv")
    assert escape in Path("exact.csv").read_text()
