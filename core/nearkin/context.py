"""What a call shares with the calls inside it: seed, threads, deadline, progress, cancellation.

``Context.map`` is the one way to run in parallel. Kernels release the GIL and take coarse chunks,
each well under half a second, so that Ctrl-C is seen between them. Threads last for one call,
since a kept pool would hang after ``fork``.
"""

import contextlib
import copy
import functools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from nearkin.errors import CancelledError, InputError
from nearkin.options import convert
from nearkin.progress import Progress, Task

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 1024


class _Place(threading.local):
    """Where the running thread stands among nested maps."""

    share: int = MOST_THREADS  # the threads that a map started here may use
    failures: tuple[list[BaseException], ...] = ()  # one list for each enclosing map
    pool: ThreadPoolExecutor | None = None


_place = _Place()


def default_threads() -> int:
    """Return ``NEARKIN_THREADS``, or else the number of cores that this process may use."""
    text = os.environ.get("NEARKIN_THREADS", "").strip()
    if not text:
        usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return min(usable or 1, MOST_THREADS)
    if not text.isdecimal() or not 1 <= int(text) <= MOST_THREADS:
        raise InputError(f"NEARKIN_THREADS is {text!r}; wanted 1 to {MOST_THREADS}")
    return int(text)


def _within(value: Any, kind: type, name: str, low: float, high: float) -> Any:
    number = convert(value, kind, name)
    if not low <= number <= high:
        raise InputError(f"{name} is {value!r}; wanted {low} to {high}")
    return number


@functools.cache
def _blas_libraries(with_scipy: bool) -> Any:
    """Scan the loaded libraries, which is slow; SciPy brings a BLAS of its own."""
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


class Context:
    """The settings of one call, shared by every method that it runs.

    Parameters
    ----------
    seed
        One seed gives one result, whatever the thread count.
    threads
        By default ``NEARKIN_THREADS``, or else the cores that this process may use.
    progress
        True for bars on standard error, or a function of (label, done, total).
    time_limit
        Seconds from now, after which methods that improve step by step return their best.

    Attributes
    ----------
    methods
        The (kind, name) of each method that has run in this context.

    Examples
    --------
    >>> Context(threads=2).map(abs, [-1, -2, 3])
    [1, 2, 3]
    """

    def __init__(
        self,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.seed = 0
        self.progress: Progress = False
        self.deadline = math.inf
        self.methods: set[tuple[str, str]] = set()
        self._cancelled = [False]  # Shared with the contexts derived from this one.
        if not (seed is threads is progress is time_limit is None):
            self._set(seed, threads, progress, time_limit)

    @functools.cached_property
    def threads(self) -> int:
        """The most threads to use. The default is found late, since tiny calls need none."""
        return default_threads()

    def _set(
        self, seed: int | None, threads: int | None, progress: Progress | None, limit: float | None
    ) -> None:
        if seed is not None:
            self.seed = _within(seed, int, "seed", 0, 2**63 - 1)
        if threads is not None:
            self.threads = _within(threads, int, "threads", 1, MOST_THREADS)
        if progress is not None:
            self.progress = progress if callable(progress) else convert(progress, bool, "progress")
        if limit is not None:
            seconds = _within(limit, float, "time_limit", 0, math.inf)
            self.deadline = min(self.deadline, time.monotonic() + seconds)

    @classmethod
    def of(
        cls,
        context: "Context | None",
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        time_limit: float | None = None,
    ) -> "Context":
        """Return the context for a public call: the one passed in, changed by any keyword given."""
        if context is None:
            return cls(seed, threads, progress, time_limit)
        if not isinstance(context, Context):
            raise InputError(f"context is {context!r}; wanted a nearkin.Context")
        if seed is threads is progress is time_limit is None:
            return context
        derived = copy.copy(context)
        derived._set(seed, threads, progress, time_limit)
        return derived

    def __repr__(self) -> str:
        return f"Context(seed={self.seed}, threads={self.threads})"

    @property
    def expired(self) -> bool:
        """Whether the time limit has passed."""
        return time.monotonic() >= self.deadline

    @property
    def workers(self) -> int:
        """The threads that a map started here would use. Results must not depend on it."""
        return min(self.threads, _place.share)

    def cancel(self) -> None:
        """Make the calls that use this context raise :class:`CancelledError`, from any thread."""
        self._cancelled[0] = True

    def check(self) -> None:
        """Raise if the call was cancelled or interrupted. Serial loops call this now and then."""
        if self._cancelled[0] or any(_place.failures):
            raise CancelledError("the call was cancelled")

    def task(self, label: str | None, total: int) -> Task:
        """Return a progress report, for a ``with`` block that calls its ``advance``."""
        shown = label is not None and not _place.failures
        return Task(self.progress if shown else False, label or "", total)

    @contextlib.contextmanager
    def pool(self) -> Iterator[None]:
        """Keep threads alive for a block that makes many short calls of :meth:`map`."""
        if _place.pool is not None or self.workers == 1:
            yield
            return
        with ThreadPoolExecutor(self.workers - 1, "nearkin") as _place.pool:
            try:
                yield
            finally:
                _place.pool = None

    def blas(self) -> contextlib.AbstractContextManager[Any]:
        """Hold BLAS to this context's threads, for a ``with`` block."""
        libraries = _blas_libraries("scipy.linalg" in sys.modules)
        return libraries.limit(limits=self.workers, user_api="blas")  # type: ignore[no-any-return]

    def wait_for(self, function: Callable[[], R]) -> R:
        """Return the result of one long library call that releases the GIL but cannot be stopped.

        It runs on a thread of its own, which Ctrl-C or cancelling leaves to finish unheeded.
        """
        outcome: Future[R] = Future()

        def run() -> None:
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="nearkin", daemon=True).start()
        while not wait([outcome], timeout=0.05).done:
            self.check()
        return outcome.result()

    def map_chunks(
        self, function: Callable[[int, int], R], count: int, size: int, label: str | None = None
    ) -> list[R]:
        """Return ``function(start, stop)`` for each run of ``size`` among ``count`` items."""
        return self.map(
            lambda start: function(start, min(start + size, count)), range(0, count, size), label
        )

    def map(
        self, function: Callable[[T], R], items: Sequence[T], label: str | None = None
    ) -> list[R]:
        """Return ``function`` of each item, in order, computed on this context's threads.

        Items start in order. A single item runs inline, and a map inside another shares its
        threads. With a ``label``, progress is reported.
        """
        if len(items) == 1:
            self.check()
            return [function(items[0])]
        workers = min(self.workers, len(items)) or 1
        share = self.workers // workers
        results: list[Any] = [None] * len(items)
        pending = iter(range(len(items)))
        failures: list[BaseException] = []
        enclosing = (*_place.failures, failures)

        def work(task: Task) -> None:
            earlier = _place.share, _place.failures, _place.pool
            _place.share, _place.failures, _place.pool = share, enclosing, None
            try:
                for at in pending:
                    self.check()
                    results[at] = function(items[at])
                    task.advance()
            except BaseException as error:
                failures.append(error)
            finally:
                _place.share, _place.failures, _place.pool = earlier

        with self.task(label, len(items)) as task, self.pool():
            pool = _place.pool
            helpers = [pool.submit(work, task) for _ in range(workers - 1)] if pool else []
            try:
                work(task)
                for helper in helpers:
                    helper.result()
            except BaseException as error:  # Ctrl-C while waiting: the helpers must stop too.
                failures.append(error)
                raise
        if failures:
            raise next((e for e in failures if isinstance(e, KeyboardInterrupt)), failures[0])
        return results
