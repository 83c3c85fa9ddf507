"""Shows the progress of a search as one line on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
from numba.core import event

from fivefold.budget import Budget
from fivefold.metrics.metric import Metric
from fivefold.tuning.outcome import Outcome, results_of

_SECONDS_A_FRAME = 0.1
_SECONDS_A_LINE = 2.0  # longer, because a log's lines cannot be overwritten

# The command line sets this, to show progress in a log too. From Python, progress is otherwise
# shown only on a terminal.
always_shown: ContextVar[bool] = ContextVar("always_shown", default=False)


class Progress(event.Listener):
    def __init__(self, quiet: bool = False) -> None:
        self._live = not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._shown, self._next, self._said_compiling = (
            self._live or (always_shown.get() and not quiet),
            0.0,
            False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._say("")

    def _say(self, line: str) -> None:
        if self._shown:
            print(
                f"\r\x1b[K{line}" if self._live else line,
                end="" if self._live else "\n",
                file=sys.stderr,
                flush=True,
            )

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """A context that tells the user if Numba has to compile a kernel that is not cached."""
        with event.install_listener("numba:compile", self):
            yield

    def on_start(self, started: Any) -> None:
        if not self._said_compiling:
            self._said_compiling = True
            self._say("Compiling kernels for this machine. This happens only once.")

    def on_end(self, ended: Any) -> None:
        """Does nothing. Numba requires a listener to have this method."""

    def watcher(self, metrics: list[Metric], budget: Budget) -> Callable[[list[Outcome]], None]:
        """Returns a function that updates the progress line, given the trial outcomes so far.

        `metrics` has one metric for each target. With several targets there is no single best
        score, so the line only counts the trials.
        """

        def watch(outcomes: list[Outcome]) -> None:
            if not self._shown or (now := budget.elapsed()) < self._next:
                return
            self._next = now + (_SECONDS_A_FRAME if self._live else _SECONDS_A_LINE)
            [metric, *others], done = metrics, len(outcomes[:: len(metrics)])
            if budget.timed:
                line = f"Searching: {now:.0f} of {budget.seconds:g} s, trials: {done}"
            else:
                line = f"Searching: {done} of {budget.trials} trials, {now:.0f} s"
            scored = [(r.scores[r.best], o.plan.family) for o, r in results_of(outcomes)]
            if not others and (scored := [pair for pair in scored if np.isfinite(pair[0])]):
                score, family = min(scored, key=lambda pair: metric.sign * pair[0])
                shown = f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"
                line += f", best {metric.name} so far {shown} ({family})"
            self._say(line)

        return watch
