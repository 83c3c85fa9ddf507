"""Writes a set of options as a `fivefold fit` command or a Python call, ready to paste."""

import ast
import builtins
import shlex
from collections.abc import Collection
from typing import Any


def _flags_for_option(name: str, value: Any) -> list[str]:
    flag = name.replace("_", "-")
    if isinstance(value, bool) and name != "positive":
        return [f"--{flag}" if value else f"--no-{flag}"]
    if isinstance(value, dict):
        flag = "kind" if name == "kinds" else flag
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list) else [value]
    return [word for one in values for word in (f"--{flag}", str(one).replace("\t", "\\t"))]


def options_to_flags(options: dict[str, Any]) -> list[str]:
    """The command-line arguments that set these options."""
    return [word for name, value in options.items() for word in _flags_for_option(name, value)]


def fit_command_and_remarks(
    table: str | None, options: dict[str, Any], objects: Collection[str] = ()
) -> tuple[str, list[str]]:
    """The `fivefold fit` command for these options, and a remark about each option that is a Python
    object and so cannot be typed on a command line."""
    remarks, options = [], {"target": options["target"]} | options
    if table is None:
        table = "table.csv"
        remarks.append("To run the command, save the frame as table.csv; or call ff.fit instead.")
    if "test" in objects:
        options["test"] = "test.csv"
        remarks.append("The command reads your test rows from test.csv: save them there.")
    if "scheduler" in objects:
        del options["scheduler"]
        remarks.append("To use your cluster, add --scheduler and its address.")
    if "folds" in objects:
        del options["folds"]
        remarks.append("Only ff.fit can take a splitter, so the command leaves it out.")
    if "metric" in objects:
        del options["metric"]
        remarks.append("Only ff.fit can take a metric of your own, so the command leaves it out.")
    for name in [name for name in ("loss", "families") if name in objects and name in options]:
        del options[name]
        remarks.append(f"Only ff.fit can take your own {name}, so the command has the default.")
    path = f"./{table}" if table.startswith("-") else table
    return shlex.join(["fivefold", "fit", path, *options_to_flags(options)]), remarks


def python_fit_call(table: str | None, options: dict[str, Any], objects: dict[str, str]) -> str:
    arguments = {name: repr(value) for name, value in options.items()} | objects
    source = "table" if table is None else repr(table)
    return f"ff.fit({', '.join([source, *(f'{k}={v}' for k, v in arguments.items())])})"


def undefined_variables(line: str) -> list[str]:
    """The variables that must be defined before the Python call `line` can run. A shell command
    needs none."""
    try:
        nodes = list(ast.walk(ast.parse(line)))
    except SyntaxError:
        return []
    bound = {"ff", *dir(builtins), *(node.arg for node in nodes if isinstance(node, ast.arg))}
    return sorted({node.id for node in nodes if isinstance(node, ast.Name)} - bound)
