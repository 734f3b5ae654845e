"""Every job, at three sizes.

The inputs are synthetic, or cut from the motorcycle pair. The usual sizes are a 0.37 MP photo,
20,000 to 200,000 vectors with 2,000 queries (building included), and graphs of 60 nodes. Tiny is a
hundredth of that. The two-thread and AVX2 figures are for the usual size. The wait for Ctrl-C is
the longest stretch, at ten times the usual size, in which Python could not handle a signal.
"""

import itertools
import signal
import time
from collections.abc import Callable, Iterator

from benchmarks.harness import US, Row, duration, race
from benchmarks.jobs import JOBS
from nearkin import simd

PEERS = ()


def watched(call: Callable[[], object]) -> tuple[float, float]:
    """Return the time of a call, and the longest that a signal would have waited."""
    moments = [time.perf_counter()]
    earlier = signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    moments.append(time.perf_counter())
    return moments[-1] - moments[0], max(b - a for a, b in itertools.pairwise(moments))


def row_of(name: str) -> Row:
    tiny, usual, large = map(JOBS[name], (0.01, 1, 10))

    def at_avx2() -> None:
        with simd.use_level(simd.available_levels()[:2][-1]):
            usual(threads=1)

    contestants = {
        "tiny": lambda: tiny(threads=1),
        US: lambda: usual(threads=1),
        "two": lambda: usual(threads=2),
        "avx2": at_avx2,
    }
    small, one, two, narrow = (timing.seconds for timing in race(contestants, 3).values())
    seconds, wait = watched(lambda: large(threads=1))
    return Row(
        f"`{name}`",
        f"tiny {duration(small)}, usual {duration(one)}, ten times {duration(seconds)}",
        f"two threads {one / two:.2f}x, AVX2 {one / narrow:.2f}x; Ctrl-C waits {duration(wait)}",
        "Ctrl-C in 0.5 s",
        wait < 0.5,
    )


def bench_sizes() -> Iterator[Row]:
    return map(row_of, JOBS)
