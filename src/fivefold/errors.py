"""Exceptions, warnings and the argument checks that raise them."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the cause and what to do about it."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


@dataclass(frozen=True)
class Notice:
    """A warning about a table or a search, as listed under `warnings` in a summary."""

    code: str
    message: str
    columns: tuple[str, ...] = ()
    # The message's template and cell count, kept so that several batches' notices can be merged.
    message_template: str = field(default="", compare=False, repr=False)
    cell_count: int = field(default=0, compare=False, repr=False)

    def as_dict(self) -> dict[str, Any]:
        return {"code": self.code, "columns": list(self.columns), "message": self.message}


def import_optional(module: str, extra: str) -> ModuleType:
    """Imports a module of an optional extra, or raises an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(
            f'This needs {module}. Install fivefold with its extra: pip install ".[{extra}]"'
        ) from None


def unknown_name_error(what: str, name: object, choices: list[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return InputError(f"There is no {what} {name!r}.{hint} Choose from: {listed}")


def check_count(name: str, value: Any, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number, at least {minimum}, not {value!r}.")


def check_share(name: str, value: Any, inclusive: bool = False) -> None:
    if not isinstance(value, Real) or not (
        0 <= float(value) <= 1 if inclusive else 0 < float(value) < 1
    ):
        raise InputError(f"{name} must be a number between 0 and 1, not {value!r}.")


def escape_unprintable(text: str) -> str:
    """`text` with its control characters escaped, so that it is safe to print to a terminal."""
    return "".join(
        c if c.isprintable() or c in "\xa0\u200c\u200d" else ascii(c)[1:-1] for c in text
    )
