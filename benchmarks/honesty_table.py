"""The results of honesty.py as one table, in which a figure that misses its aim is bold."""

from simulations import KINDS, TRAPS

SCORES, PREDICTIONS, FIFTHS = (0.9, 0.99), (0.87, 0.93), (0.82, 0.97)
MOST_EXCUSED, MOST_FALSE, LEAST_DUE, MOST_LOSS = 0.5, 0.05, 0.9, 1.03
# Warnings that a kind must raise, and those that are true of some of its draws.
DUE = {"rare class": "few_flagged", "no signal": "no_signal", "leaking key": "repeated_key"}
FAIR = {"rare class": "rare_class", "skewed": "uncertain_score", "weighted": "uncertain_score"}


def marked(text, met):
    return text if met else f"**{text}**"


def coverage(cell, name, aim):
    if name not in cell:
        return ""
    shown = marked(f"{100 * cell[name]:.1f}", aim[0] <= cell[name] <= aim[1])
    return f"{shown} ({cell[f'{name} width']:.2g})"


def fifths(cell):
    if "fifths" not in cell:
        return ""
    low, high = min(cell["fifths"]), max(cell["fifths"])
    return marked(f"{100 * low:.0f} to {100 * high:.0f}", FIFTHS[0] <= low and high <= FIFTHS[1])


def warned(kind, cell, searched):
    def met(code, rate):
        if code == DUE.get(kind):
            return rate >= LEAST_DUE
        if code == FAIR.get(kind):
            return code != "uncertain_score" or rate <= MOST_EXCUSED
        return rate < MOST_FALSE

    rates = ({DUE[kind]: 0} if searched and kind in DUE else {}) | cell["warnings"]
    return ", ".join(marked(f"`{code}` {100 * r:.0f}", met(code, r)) for code, r in rates.items())


def honesty_table(results):
    yield (
        *("Table", "Rows", "Draws", "Test", "Estimate", "Prediction", "In fifths"),
        *("Loss at 4× trials", "Warnings"),
    )
    for part in ("methods", "searches"):
        searched = part == "searches"
        yield ("*Whole searches*" if searched else "*No search*", *[""] * 8)
        aim = (SCORES[0], 1) if searched else SCORES  # a few draws may well all hold
        for kind in KINDS | TRAPS:
            prefix = f"{part}, {kind}, "
            for rows in sorted(
                int(n.removeprefix(prefix)) for n in results if n.startswith(prefix)
            ):
                cell = results[f"{prefix}{rows}"]
                ratio = cell.get("longer loss")
                yield (
                    *(kind[0].upper() + kind[1:], f"{rows:,}", cell["draws"]),
                    *(coverage(cell, name, aim) for name in ("test", "estimate")),
                    *(coverage(cell, "prediction", PREDICTIONS), fifths(cell)),
                    marked(f"{ratio - 1:+.1%}", ratio <= MOST_LOSS) if ratio else "",
                    warned(kind, cell, searched),
                )
