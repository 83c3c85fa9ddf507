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
from fivefold.tuning.outcome import Outcome, completed_trials

_TERMINAL_REFRESH_SECONDS = 0.1
_LOG_LINE_INTERVAL_SECONDS = 2.0  # longer, because a log's lines cannot be overwritten

# The command line sets this, to show progress in a log too. From Python, progress is otherwise
# shown only on a terminal.
always_show_progress: ContextVar[bool] = ContextVar("always_show_progress", default=False)


class Progress(event.Listener):
    def __init__(self, quiet: bool = False) -> None:
        self._on_terminal = not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._enabled = self._on_terminal or (always_show_progress.get() and not quiet)
        self._next_update_seconds = 0.0
        self._announced_compiling = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._on_terminal:
            self._print_line("")

    def _print_line(self, line: str) -> None:
        if self._enabled:
            print(
                f"\r\x1b[K{line}" if self._on_terminal else line,
                end="" if self._on_terminal else "\n",
                file=sys.stderr,
                flush=True,
            )

    @contextmanager
    def announcing_compilation(self) -> Iterator[None]:
        """A context that tells the user if Numba has to compile a kernel that is not cached."""
        with event.install_listener("numba:compile", self):
            yield

    def on_start(self, started: Any) -> None:
        if not self._announced_compiling:
            self._announced_compiling = True
            self._print_line("Compiling kernels for this machine. This happens only once.")

    def on_end(self, ended: Any) -> None:
        """Does nothing. Numba requires a listener to have this method."""

    def trial_callback(
        self, metrics: list[Metric], budget: Budget
    ) -> Callable[[list[Outcome]], None]:
        """Returns a function that updates the progress line, given the trial outcomes so far.

        `metrics` has one metric for each target. With several targets there is no single best
        score, so the line only counts the trials.
        """

        def watch(outcomes: list[Outcome]) -> None:
            if not self._enabled or (now := budget.elapsed()) < self._next_update_seconds:
                return
            self._next_update_seconds = now + (
                _TERMINAL_REFRESH_SECONDS if self._on_terminal else _LOG_LINE_INTERVAL_SECONDS
            )
            [metric, *others], done = metrics, len(outcomes[:: len(metrics)])
            if budget.is_timed:
                line = f"Searching: {now:.0f} of {budget.seconds:g} s, trials: {done}"
            else:
                line = f"Searching: {done} of {budget.trials} trials, {now:.0f} s"
            scored = [(r.scores[r.best], o.plan.family) for o, r in completed_trials(outcomes)]
            if not others and (scored := [pair for pair in scored if np.isfinite(pair[0])]):
                score, family = min(scored, key=lambda pair: metric.sign * pair[0])
                shown = f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"
                line += f", best {metric.name} so far {shown} ({family})"
            self._print_line(line)

        return watch
