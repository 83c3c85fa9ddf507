"""MkDocs hooks: the site also shows files from outside docs/, and each command's own help."""

import re
from pathlib import Path

from mkdocs.structure.files import File
from typer.main import get_command

from fivefold.cli.commands import app

ROOT = Path(__file__).parents[2]
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "src/fivefold/data/README.md": "penguins.txt",
} | {f"examples/{path.name}": f"examples/{path.name}.txt" for path in ROOT.glob("examples/*.py")}


def on_files(files, config):
    for source, place in OUTSIDE.items():
        files.append(File.generated(config, place, abs_src_path=str(ROOT / source)))


def on_page_markdown(markdown, page, **_):
    folder = Path(page.file.abs_src_path).parent

    def relinked(link):
        """Links are written for the checkout."""
        target = (folder / link[1]).resolve().relative_to(ROOT).as_posix()
        return OUTSIDE.get(target, target.removeprefix("docs/"))

    markdown = re.sub(r"(?<=\]\()(?!https?:)([^)#\s]+)", relinked, markdown)
    return markdown.replace("<!-- each command's help -->", helps())


def helps():
    sections = []
    for name, command in get_command(app).commands.items():
        context = command.context_class(command, info_name=f"fivefold {name}", terminal_width=96)
        sections.append(f"## {name}\n\n```text\n{command.get_help(context)}\n```")
    return "\n\n".join(sections)
