"""Progress reports: a callback, or a bar on standard error once a task proves slow."""

import threading
import time
from collections.abc import Callable
from typing import Any, Self, TypeAlias

#: Whether to draw bars, or a function to call with (label, done, total).
Progress: TypeAlias = bool | Callable[[str, int, int], object]

_QUIET_SECONDS = 0.3


class Task:
    """The progress of one loop. Any thread may advance it."""

    def __init__(self, progress: Progress, label: str, total: int) -> None:
        self._progress = progress
        self._label = label
        self._total = total
        self._done = 0
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, count: int = 1) -> None:
        """Record that ``count`` more items are done."""
        if not self._progress:
            return
        with self._lock:
            self._done += count
            if callable(self._progress):
                self._progress(self._label, self._done, self._total)
            elif time.monotonic() - self._started > _QUIET_SECONDS:
                self._draw()

    def _draw(self) -> None:
        if self._bar is None:
            import rich.console
            import rich.markup
            import rich.progress

            console = rich.console.Console(stderr=True)
            self._bar = rich.progress.Progress(console=console, redirect_stdout=False)
            self._bar.add_task(rich.markup.escape(self._label), total=self._total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=self._done)
