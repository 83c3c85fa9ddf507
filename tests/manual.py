"""Runs the manual's examples, and compares what they print with what the page shows.

A `python` block's output is the `text` block after it. A `console` block has each command after
`$ `, and then its output. A line of `...` stands for any lines.

    python tests/manual.py PAGE...            check these pages
    python tests/manual.py --update PAGE...   rewrite their outputs and pictures
"""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from matplotlib import pyplot

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "CONTRIBUTING.md"]
EXAMPLE = re.compile(
    r"```python\n(?P<python>.*?)```\n(?:\n```text\n(?P<output>.*?)```\n)?"
    r"|```console\n(?P<console>.*?)```\n",
    re.DOTALL,
)
WITH_CODE = [page for page in PAGES[:-1] if EXAMPLE.search(page.read_text())]
DECIMAL = re.compile(r"(-?\d+\.\d*(?:e-?\d+)?|\d{1,3}(?:,\d{3})+)")
TOLERANCE = 0.05  # other processors and library versions round differently, which moves a blend
matplotlib.use("agg")


def same_line(shown, printed):
    """Words and plain whole numbers must be equal, and numbers with a point or a comma close.
    Spacing and seconds may differ."""
    ours, theirs = (
        DECIMAL.split(re.sub(r"in [\d.]+ s\b", "in a moment", line)) for line in (shown, printed)
    )
    if ["".join(text.split()) for text in ours[::2]] != ["".join(t.split()) for t in theirs[::2]]:
        return False
    for one, other in zip(ours[1::2], theirs[1::2], strict=True):
        last_digit = 10.0 ** -len(one.partition(".")[2])
        one, other = (float(number.replace(",", "")) for number in (one, other))
        if abs(one - other) > TOLERANCE * abs(one) + last_digit:
            return False
    return True


def matches(shown, printed):
    """Whether the lines that a page shows are the lines that were printed."""
    if shown[:1] == ["..."]:
        return any(matches(shown[1:], printed[k:]) for k in range(len(printed) + 1))
    if not shown or not printed:
        return shown == printed
    return same_line(shown[0], printed[0]) and matches(shown[1:], printed[1:])


def run_command(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "COLUMNS": "100", "PYTHONUNBUFFERED": "1"}
    done = subprocess.run(
        ["bash", "-c", command], env=environment, stdout=-1, stderr=subprocess.STDOUT, text=True
    )
    printed = re.sub(r"(?m)^(Searching|Compiling).*\n", "", done.stdout)  # these follow the clock
    return printed + (f"(exit status {done.returncode})\n" if done.returncode else "")


def run_examples(page, update=False):
    """Runs a page in the working folder, and returns the names that its Python defined."""
    namespace = {"__name__": "__main__"}

    def checked(shown, printed):
        printed = "".join(f"{line.rstrip()}\n" for line in printed.rstrip().splitlines())
        if matches(shown.splitlines(), printed.splitlines()):
            return shown if "...\n" in shown else printed
        assert update, f"{page.name} shows\n{shown}but this was printed:\n{printed}"
        return printed

    def run(example):
        if console := example["console"]:
            steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console, re.MULTILINE)
            done = (f"$ {line}\n{checked(shown, run_command(line))}" for line, shown in steps)
            return f"```console\n{''.join(done)}```\n"
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["python"], page.name, "exec"), namespace)
        output = checked(example["output"] or "", printed.getvalue())
        return f"```python\n{example['python']}```\n" + (output and f"\n```text\n{output}```\n")

    with matplotlib.rc_context():
        text = EXAMPLE.sub(run, page.read_text())
    pyplot.close("all")
    if update:
        page.write_text(text)
        for picture in Path().glob("*.png"):
            shutil.copy(picture, ROOT / "docs/images")
    return namespace


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:] if name != "--update"]:
        with TemporaryDirectory() as folder, chdir(folder):
            run_examples(page, "--update" in sys.argv)
