"""What suites measure with: races at equal threads, peak memory, and the rows that they report."""

import contextlib
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import threadpoolctl

US = "nearkin"


class SkipError(Exception):
    """A benchmark cannot run here; its published rows are left as they are."""


@dataclass(frozen=True)
class Timing:
    """A contestant's median time, and what its last call returned."""

    seconds: float
    result: Any


@dataclass(frozen=True)
class Row:
    """One line of a table. ``met`` is None where there is no target."""

    work: str
    measured: str
    quality: str = ""
    target: str = ""
    met: bool | None = None


def data(*parts: str) -> Path:
    """Return a path within ``NEARKIN_DATA``."""
    if not os.environ.get("NEARKIN_DATA"):
        raise SkipError("needs real data: set NEARKIN_DATA (see docs/data.md)")
    return Path(os.environ["NEARKIN_DATA"], *parts)


def cache(name: str) -> Path:
    """Return where to keep an input that is slow to prepare. Never keep a measurement there."""
    folder = Path(__file__).parents[1] / "build" / "benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Hold nearkin, BLAS, OpenMP, OpenCV and child processes to ``count`` threads.

    This reaches only the libraries already imported.
    """
    earlier = dict(os.environ)
    for name in ("NEARKIN_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(count)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(count)
    try:
        with threadpoolctl.threadpool_limits(count):
            yield
    finally:
        os.environ.clear()
        os.environ.update(earlier)


def race(
    contestants: Mapping[str, Callable[[], Any]],
    rounds: int = 5,
    thread_count: int = 1,
    warm_up: bool = True,
) -> dict[str, Timing]:
    """Run the contestants in turn, round after round, so that drift falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    results = {}
    with threads(thread_count):
        for _ in range(rounds + warm_up):
            for name, run in contestants.items():
                started = time.perf_counter()
                results[name] = run()
                times[name].append(time.perf_counter() - started)
    return {name: Timing(statistics.median(times[name][warm_up:]), results[name]) for name in times}


def duration(seconds: float) -> str:
    """Return a time to three figures, with its unit."""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def speed_row(
    work: str,
    timings: Mapping[str, Timing],
    floor: float | None = None,
    quality: str = "",
    good_enough: bool = True,
) -> Row:
    """Return the row that sets ``timings[US]`` against the fastest of the others.

    The target is met only if the ratio reaches ``floor`` and the quality is ``good_enough``.
    """
    ours = timings[US].seconds
    peer = min((name for name in timings if name != US), key=lambda name: timings[name].seconds)
    ratio = timings[peer].seconds / ours
    measured = (
        f"**{ratio:.2f}x** {peer} ({duration(ours)} against {duration(timings[peer].seconds)})"
    )
    if floor is None:
        return Row(work, measured, quality)
    return Row(work, measured, quality, f"{floor:g}x", bool(ratio >= floor and good_enough))


def threads_row(
    work: str, run: Callable[[int], Any], floor: float | None = None, rounds: int = 5
) -> Row:
    """Return the row that sets ``run(2)`` against ``run(1)``, where the number is the threads."""
    contestants = {US: lambda: run(2), "one thread": lambda: run(1)}
    return speed_row(f"{work}, two threads", race(contestants, rounds, 2), floor)


def _peak_of(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[float, Any]:
    result = function(*arguments)
    # getrusage would count the parent's peak too.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6, result


def peak_memory(
    function: Callable[..., Any], *arguments: Any, thread_count: int = 1
) -> tuple[float, Any]:
    """Call a module-level function in a new process; return its peak MB, and the result."""
    if sys.platform != "linux":
        raise SkipError("peak memory is measured on Linux only")
    with (
        threads(thread_count),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_peak_of, function, arguments).result()
