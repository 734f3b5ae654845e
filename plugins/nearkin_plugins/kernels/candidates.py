"""Running a searcher that proposes candidates, which ``checking.pxi`` then checks exactly.

Its structure holds the original vectors, under 2**31 of them, as the array ``vectors``.
"""

import functools
from collections.abc import Callable
from typing import Protocol

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.io import mapped
from nearkin.kinds.index.vectors import METRICS

_CHUNK = 64
_MOST_COPIED = 1 << 29
_SINGLE, _DOUBLE, _ROW = map(np.dtype, ("float32", "float64", "int64"))


class CandidateSearch(Protocol):
    """The compiled class that a kernel derives from the one in ``checking.pxi``."""

    def answer(
        self,
        problem: nk.SearchProblem,
        budget: int,
        distances: Array,
        rows: Array,
        start: int,
        stop: int,
    ) -> int:
        """Answer queries from ``start`` on, for a short while; return the number of the next."""


#: Makes one thread's search of a structure.
Opener = Callable[[nk.Structure], CandidateSearch]


def accepts(problem: nk.IndexProblem, metrics: tuple[str, ...] = METRICS) -> bool | str:
    """Return True if the metric is one of these and the rows fit int32, or else the reason."""
    if problem.metric not in metrics:
        return f"it takes the metrics {', '.join(metrics)}, not {problem.metric}"
    return len(problem.vectors) < 2**31 or "it takes under 2**31 vectors"


def _answer_some(
    problem: nk.SearchProblem,
    context: nk.Context,
    opener: Opener,
    budget: int,
    distances: Array,
    rows: Array,
    start: int,
    stop: int,
) -> None:
    idle = problem.structure.cache.setdefault(opener, [])
    try:
        search = idle.pop()
    except IndexError:
        search = opener(problem.structure)
    while (start := search.answer(problem, budget, distances, rows, start, stop)) < stop:
        context.check()
    idle.append(search)


def answer(
    problem: nk.SearchProblem, context: nk.Context, opener: Opener, budget: int
) -> tuple[Array, Array]:
    """Return the distances and rows found within a budget, whose unit is the kernel's own."""
    count = len(problem.queries)
    wide = problem.queries.itemsize == 8 or problem.structure.dtype == "float64"
    distances = np.empty((count, problem.k), _DOUBLE if wide else _SINGLE)
    rows = np.empty((count, problem.k), _ROW)
    if count <= _CHUNK:
        _answer_some(problem, context, opener, budget, distances, rows, 0, count)
    else:
        work = functools.partial(_answer_some, problem, context, opener, budget, distances, rows)
        context.map_chunks(work, count, _CHUNK, "searching")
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


def resident(structure: nk.Structure, *names: str) -> dict[str, Array]:
    """Return the structure's arrays, with the named ones laid out for reading at random.

    A loaded array may straddle cache lines and lie in small pages, which nearly halves the speed.
    So it is copied once, unless it is large enough that staying mapped matters more.
    """
    if "resident" not in structure.cache:
        arrays = dict(structure.arrays)
        for name in names:
            array = arrays[name]
            awkward = array.ctypes.data % 64 or mapped.is_mapped(array)
            if awkward and array.nbytes <= _MOST_COPIED:
                arrays[name] = aligned_empty(array.shape, array.dtype)
                arrays[name][...] = array
        structure.cache["resident"] = arrays
    found: dict[str, Array] = structure.cache["resident"]
    return found


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors of the given rows, where they are stored in the order of their rows."""
    found: Array = structure.arrays["vectors"][rows]
    return found
