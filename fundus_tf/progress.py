"""Progress and notices, all on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

_SECONDS_BETWEEN_LINES = 20
_is_muted = ContextVar("is_muted", default=False)


def notice(text: str) -> None:
    if not _is_muted.get():
        print(text, file=sys.stderr, flush=True)


@contextmanager
def muted() -> Iterator[None]:
    """For a first look at what is then read in earnest."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


@contextmanager
def progress_bar(label: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each item. A log file gets a plain line now and then."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=120,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        bar_id = bar.add_task(label, total=total, completed=done)
        task = bar.tasks[0]
        last_line = time.monotonic()

        def advance() -> None:
            nonlocal last_line
            bar.advance(bar_id)
            if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                left = timedelta(seconds=task.time_remaining or 0)
                notice(f"{label}: {task.completed:.0f}/{total}, about {left} left")

        yield advance
