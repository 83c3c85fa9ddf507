import re
import shutil
from pathlib import Path

import matplotlib
import pytest
from frames import PENGUINS

import fivefold as ff

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_CODE = [page for page in PAGES if "```python" in page.read_text()]
matplotlib.use("agg")


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copy(PENGUINS, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_resolves_and_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    public = {name: getattr(ff, name) for name in ff.__all__ if name != "__version__"}
    names = [*public, *(name for part in public.values() for name in getattr(part, "__all__", []))]
    assert [name for name in names if name not in manual] == []
