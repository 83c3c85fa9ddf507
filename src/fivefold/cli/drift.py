"""What `fivefold check` shows."""

from typing import Any

from fivefold.cli.terminal import say
from fivefold.tables.names import listed


def show_drift(found: dict[str, Any]) -> None:
    columns, drifted = found["columns"], found["drifted"]
    if drifted:
        say(f"Drift in {len(drifted):,} of {len(columns):,} columns, worst first:")
        say(*(f"  {name}: {columns[name]['change']}." for name in drifted))
        say("Look for a fault in how these rows were made. If the change is real, fit again.")
    else:
        say("No drift that matters, as far as these rows can show.")
    if slight := [name for name, own in columns.items() if own["change"] and not own["drifted"]]:
        say(f"Changed, but too little for their importance to matter: {listed(slight)}.")
