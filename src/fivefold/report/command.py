"""The `fivefold fit` command for a set of options, ready to paste."""

import shlex
from typing import Any

from fivefold.metrics.names import named


def _flags(name: str, value: Any) -> list[str]:
    flag = name.replace("_", "-")
    if isinstance(value, bool) and name != "positive":
        return [f"--{flag}" if value else f"--no-{flag}"]
    if isinstance(value, dict):
        flag = "kind" if name == "kinds" else flag
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list) else [value]
    return [word for one in values for word in (f"--{flag}", str(one).replace("\t", "\\t"))]


def is_object(value: Any) -> bool:
    """Options record a frame, a function or an estimator by name, in angle brackets."""
    return any(map(is_object, value)) if isinstance(value, list) else str(value).startswith("<")


def fit_command(table: str | None, options: dict[str, Any]) -> tuple[str, list[str]]:
    """`fivefold fit` with these options, and a remark on each object that it could not name."""
    remarks, options = [], {"target": options["target"]} | options
    if table is None:
        table = "table.csv"
        remarks.append("To run the command, save the frame as table.csv; or use ff.fit likewise.")
    if is_object(options.get("test")):
        options["test"] = "test.csv"
        remarks.append("The command reads your test rows from test.csv: save them there.")
    if is_object(options.get("scheduler")):
        del options["scheduler"]
        remarks.append("To use your cluster, add --scheduler and its address.")
    if is_object(options.get("folds")):
        del options["folds"]
        remarks.append("Only ff.fit can take a splitter, so the command leaves it out.")
    if "metric" in options and named(options["metric"]) is None:
        del options["metric"]
        remarks.append("Only ff.fit can take a metric of your own, so the command leaves it out.")
    for name in [name for name in ("loss", "families") if is_object(options.get(name))]:
        del options[name]
        remarks.append(f"Only ff.fit can take your own {name}, so the command has the default.")
    flags = [word for name, value in options.items() for word in _flags(name, value)]
    path = f"./{table}" if table.startswith("-") else table
    return shlex.join(["fivefold", "fit", path, *flags]), remarks
