"""Running a searcher that proposes candidates, which ``candidates.pxd`` then checks exactly.

Its structure holds the original vectors, under 2**31 of them, as the array ``vectors``.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.kinds.index.vectors import METRICS
from nearkin_plugins.kernels.rows import dtype_code, metric_code

#: What a kernel hands to ``checker_start``.
Job: TypeAlias = tuple[Any, ...]

_CHUNK = 64


def accepts(problem: nk.IndexProblem, metrics: tuple[str, ...] = METRICS) -> bool | str:
    """Return True if the metric is one of these and the rows fit int32, or else the reason."""
    if problem.metric not in metrics:
        return f"it takes the metrics {', '.join(metrics)}, not {problem.metric}"
    return len(problem.vectors) < 2**31 or "it takes under 2**31 vectors"


def workspace(count: int) -> tuple[Array, Array]:
    """Return a clear bit for each of ``count`` places, and room to queue them all."""
    return np.zeros(count // 64 + 1, np.uint64), np.empty(count + 1, np.int32)


def answer(
    problem: nk.SearchProblem, context: nk.Context, kernel: Callable[..., int], *arguments: Any
) -> tuple[Array, Array]:
    """Return the distances and rows that ``kernel(job, *arguments)`` finds.

    The kernel answers some of the job's queries, and returns the number of the next one.
    """
    structure, queries = problem.structure, problem.queries
    vectors = structure.arrays["vectors"]
    distances = np.empty((len(queries), problem.k))
    rows = np.empty((len(queries), problem.k), np.int64)
    codes = metric_code(structure.metric), dtype_code(vectors), dtype_code(queries)
    idle = structure.cache.setdefault("workspaces", [])

    def work(start: int, stop: int) -> None:
        try:
            space = idle.pop()
        except IndexError:
            space = workspace(structure.count)
        job = vectors, queries, problem.allowed, distances, rows, *space, *codes
        while (start := kernel((*job, problem.max_distance, start, stop), *arguments)) < stop:
            context.check()
        idle.append(space)

    if len(queries) <= _CHUNK:
        work(0, len(queries))
    else:
        context.map_chunks(work, len(queries), _CHUNK)
    return distances, rows


def ladder(name: str, first: int, last: int) -> list[dict[str, int]]:
    """Return settings of one option that rise by an eighth at a time, and end with ``last``."""
    values = [first]
    while values[-1] < last:
        values.append(min(last, values[-1] + values[-1] // 8 + 1))
    return [{name: value} for value in values]


def budget(problem: nk.SearchProblem, checks: int) -> int:
    """Return the candidates to propose for each query. The structure's count means all."""
    return min(max(checks, 2 * problem.k), problem.structure.count)


def budgets(structure: nk.Structure, k: int) -> list[dict[str, int]]:
    """Return the settings of a searcher whose option ``checks`` counts its candidates."""
    return ladder("checks", max(32, 2 * k), structure.count)


def stored(vectors: Array, context: nk.Context, order: Array | None = None) -> Array:
    """Return a copy of the vectors, perhaps in another order, that starts on a cache line."""
    require_memory(vectors.nbytes, "a copy of the vectors")
    copy = aligned_empty(
        (len(vectors if order is None else order), vectors.shape[1]), vectors.dtype
    )

    def fill(start: int, stop: int) -> None:
        copy[start:stop] = vectors[slice(start, stop) if order is None else order[start:stop]]

    context.map_chunks(fill, len(copy), 1 + (1 << 21) // vectors.shape[1])
    return copy


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors of the given rows, where they are stored in the order of their rows."""
    found: Array = structure.arrays["vectors"][rows]
    return found
