import sys

import pytest

from fivefold.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command in an empty folder; gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fivefold", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capfd.readouterr()

    return run
