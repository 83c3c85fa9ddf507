"""The manual's pages, and a way to run their Python."""

import re
from pathlib import Path

import matplotlib

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "CONTRIBUTING.md"]
WITH_CODE = [page for page in PAGES[:-1] if "```python" in page.read_text()]
matplotlib.use("agg")


def run_examples(page):
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)
    return namespace
