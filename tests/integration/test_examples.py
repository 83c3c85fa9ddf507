import re
import runpy
import sys

import matplotlib
import pytest
from manual import ROOT, WITH_CODE, run_examples
from matplotlib import pyplot

SCRIPTS = sorted(set((ROOT / "examples").glob("*.py")) - {ROOT / "examples/look.py"})
PAGES = [page for page in WITH_CODE if page.name != "tutorial.md"]  # test_newcomer.py runs that


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_script(script, *arguments):
        monkeypatch.setattr(sys, "argv", [str(script), *arguments])
        runpy.run_path(str(script), run_name="__main__")

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    matplotlib.use("agg")
    with matplotlib.rc_context():
        yield run_script
    pyplot.close("all")
    sys.modules.pop("look", None)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_an_example_draws_pictures_that_the_docs_show(script, run, tmp_path):
    run(script)
    docs = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert (tmp_path / f"{script.stem}.png").exists()
    for picture in tmp_path.glob("*.png"):
        assert pyplot.imread(picture)[..., :3].std() > 0.05
        assert f"(images/{picture.name})" in docs
        assert (ROOT / "docs/images" / picture.name).exists()


def test_the_spam_filter_reads_a_file(run, tmp_path, capsys):
    rows = [f"spam,WIN {k}000 pounds now!\nham,home at {k} or so\n" for k in range(60)]
    (tmp_path / "messages.csv").write_text("label,text\n" + "".join(rows))
    run(ROOT / "examples/spam.py", "messages.csv")
    assert re.findall(r"recall (\S+)", capsys.readouterr().out) == ["1.000"] * 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_print_and_draw_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)
    for picture in tmp_path.glob("*.png"):
        assert pyplot.imread(picture)[..., :3].std() > 0.05
        assert f"(images/{picture.name})" in page.read_text()
