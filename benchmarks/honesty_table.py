"""The results of honesty.py as one table, in which a figure that misses its aim is bold."""

from simulations import KINDS, SIZES, TRAPS

SCORES, PREDICTIONS, FIFTHS = (0.9, 0.99), (0.87, 0.93), (0.82, 0.97)
MOST_EXCUSED, MOST_FALSE, LEAST_DUE, MOST_LOSS = 0.5, 0.05, 0.9, 1.03
# Warnings that a kind must raise, and those that are true of some of its draws.
DUE = {"rare class": "few_flagged", "no signal": "no_signal", "leaking key": "repeated_key"}
FAIR = {"rare class": "rare_class", "skewed": "uncertain_score", "weighted": "uncertain_score"}


def marked(text, met):
    return text if met else f"**{text}**"


def coverage(cells, name, aim):
    """A figure for each size, then the width at 1,000 rows."""
    if name not in cells[1000]:
        return ""
    held = (cell[name] for cell in cells.values())
    shown = (marked(f"{100 * share:.3g}", aim[0] <= share <= aim[1]) for share in held)
    return f"{'/'.join(shown)} ({cells[1000][f'{name} width']:.2g})"


def fifths(cells):
    shares = [share for cell in cells.values() for share in cell.get("fifths", ())]
    if not shares:
        return ""
    low, high = min(shares), max(shares)
    return marked(f"{100 * low:.0f} to {100 * high:.0f}", FIFTHS[0] <= low and high <= FIFTHS[1])


def warned(kind, cells, searched):
    def met(code, rate):
        if code == DUE.get(kind):
            return rate >= LEAST_DUE
        if code == FAIR.get(kind):
            return code != "uncertain_score" or rate <= MOST_EXCUSED
        return rate < MOST_FALSE

    def rates(code):
        for cell in cells.values():
            rate = cell["warnings"].get(code, 0)
            yield marked(f"{100 * rate:.0f}", met(code, rate))

    codes = {code for cell in cells.values() for code in cell["warnings"]}
    codes |= {DUE[kind]} if searched and kind in DUE else set()
    return ", ".join(f"`{code}` {'/'.join(rates(code))}" for code in sorted(codes))


def honesty_table(results):
    yield "Table", "Test", "Estimate", "Prediction", "In fifths", "Loss at 4× trials", "Warnings"
    for part in ("methods", "searches"):
        searched = part == "searches"
        yield ("*Whole searches*" if searched else "*No search*", *[""] * 6)
        aim = (SCORES[0], 1) if searched else SCORES  # a few draws may well all hold
        for kind in KINDS | TRAPS:
            names = {rows: f"{part}, {kind}, {rows}" for rows in SIZES}
            if cells := {rows: results[name] for rows, name in names.items() if name in results}:
                ratio = cells.get(SIZES[0], {}).get("longer loss")
                yield (
                    kind.capitalize(),
                    *(coverage(cells, name, aim) for name in ("test", "estimate")),
                    *(coverage(cells, "prediction", PREDICTIONS), fifths(cells)),
                    marked(f"{ratio - 1:+.1%}", ratio <= MOST_LOSS) if ratio else "",
                    warned(kind, cells, searched),
                )
