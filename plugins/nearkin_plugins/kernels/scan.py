"""The scan that exact search, inverted lists and k-means share.

It scores the codes of a panel of rows against several queries at once, and shortlists the rows
whose score, give or take the coding's error, could put them among the nearest. Only those get a
true distance. So the result is exact, though nearly all the arithmetic is on bytes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.errors import InputError
from nearkin.kinds.index.structure import SearchProblem
from nearkin_plugins.kernels import _scan
from nearkin_plugins.kernels.coding import Coding, Form
from nearkin_plugins.kernels.rows import dtype_code

#: The first row of a query that ran out of patience.
GAVE_UP = -2

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# In byte products: about a twentieth of a second.
_WORK_AT_ONCE = 1 << 33
_WORTH_A_THREAD = 1 << 26
_SCRATCH_BYTES = 1 << 24


class Lists(NamedTuple):
    """Runs of the coded vectors, and which of them each query is to search.

    Attributes
    ----------
    starts, rows
        int64 (lists + 1,), where each run starts; int32 (count,), each vector's name, or None.
    probes
        int64 (queries, probes): distinct lists, or -1 for none.
    """

    starts: Array
    rows: Array | None
    probes: Array


def nearest(
    coding: Coding,
    queries: Array,
    k: int,
    *,
    limit: float = math.inf,
    allowed: Array | None = None,
    caution: float = 1.0,
    patience: int = 1 << 62,
    lists: Lists | None = None,
) -> tuple[Array, Array]:
    """Return float64 distances and rows, as a searcher does, from one call of the kernel.

    Parameters
    ----------
    caution
        The share of the coding's worst error to allow for. Under 1, a near tie may be missed.
    patience
        The rechecks after which a query is given up, and marked with ``GAVE_UP``.
    """
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    _scan.search(
        coding, queries, dtype_code(queries), distances, rows,
        limit=limit, allowed=allowed, caution=caution, patience=patience, lists=lists,
    )  # fmt: skip
    return distances, rows


def nearest_rows(
    coding: Coding,
    queries: Array,
    k: int,
    caution: float,
    allowed: Array | None = None,
    gap: float = math.inf,
    fewest: int = 1,
) -> Array:
    """Return just the k nearest rows, in any order, which spares most rechecks.

    With no caution, a ``gap`` gives -1 for the rows that score that much more than the nearest,
    once there are ``fewest``. ``_scan_coding.pxi`` defines the scores.
    """
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    _scan.search(
        coding, queries, dtype_code(queries), distances, rows,
        allowed=allowed, caution=caution, ordered=False, gap=gap, fewest=fewest,
    )  # fmt: skip
    return rows


def nearest_among(
    coding: Coding, queries: Array, candidates: Array, names: Array, k: int, limit: float
) -> tuple[Array, Array]:
    """Return the k nearest of each query's candidate rows (-1 for none), by their int32 names."""
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    _scan.rerank(coding, queries, dtype_code(queries), candidates, names, limit, distances, rows)
    return distances, rows


def usual_caution(coding: Coding) -> float:
    """Return a caution that seldom errs: rounding errors point every way, so they mostly cancel."""
    return min(1.0, 1.5 / math.sqrt(coding.vectors.shape[1]))


def work_of(coding: Coding, rows: float, k: float) -> float:
    """Return the cost of one query against so many rows, in byte products."""
    dimension: int = coding.vectors.shape[1]
    if coding.form == Form.UNCODED:
        return rows * (32 * dimension + 2000)
    width = dimension * (1 if coding.form == Form.PRODUCTS else 4)
    return rows * (width + 16) + (k + 4) * (64 * dimension + 10_000)


def in_batches(
    search: Callable[[Array], tuple[Array, ...]],
    queries: Array,
    k: int,
    work: float,
    context: Context,
    most: int = 400,
    label: str | None = None,
) -> tuple[Array, ...]:
    """Return the arrays of ``search(queries)``, from short calls on the context's threads.

    ``work`` is the cost of one query, and ``most`` the size of the largest batch.
    """
    count = len(queries)
    if count == 1:
        return search(queries)
    scratch = 16 * k + 4 * queries[0].size + 1000
    size = max(1, min(most, int(_WORK_AT_ONCE / work), _SCRATCH_BYTES // scratch))
    workers = max(1, min(context.workers, int(count * work / _WORTH_A_THREAD)))
    size = math.ceil(count / (workers * math.ceil(count / (size * workers))))
    parts = context.map_chunks(lambda a, b: search(queries[a:b]), count, size, label)
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts)))


def _is_wide(problem: SearchProblem) -> bool:
    return problem.structure.dtype == "float64" or problem.queries.itemsize == 8


def limit_of(problem: SearchProblem) -> float:
    """Return the limit that keeps every distance whose reported value is within the maximum."""
    limit = problem.max_distance
    if not abs(limit) < _LARGEST_FLOAT32 / 2 or _is_wide(problem):
        return limit
    rounded = np.float32(limit)
    above = np.nextafter(rounded, np.float32(np.inf))
    return max(limit, math.nextafter((float(rounded) + float(above)) / 2, -math.inf))


def check_magnitudes(problem: SearchProblem, vectors: Array) -> None:
    """Refuse float64 dot products that would overflow or vanish, and so lose their order."""
    if problem.structure.metric != "dot" or not _is_wide(problem):
        return
    cache = problem.structure.cache
    if "largest" not in cache:
        cache["largest"] = max(float(vectors.max()), -float(vectors.min()))
    sizes = np.abs(problem.queries.astype(np.float64, copy=False)).max(axis=1)
    if cache["largest"] and sizes.any():
        powers = np.log10(sizes[sizes > 0]) + math.log10(cache["largest"])
        if abs(worst := powers[np.abs(powers).argmax()]) > 290:
            raise InputError(
                f"dot products near 1e{worst:.0f} cannot be summed in float64; scale the vectors"
            )


def check_distances(problem: SearchProblem, distances: Array, rows: Array) -> None:
    """Refuse distances too large for the type that they are reported in."""
    if problem.queries.itemsize <= 2 and problem.structure.dtype not in ("float32", "float64"):
        return
    wide = _is_wide(problem)
    largest = np.abs(distances).max(initial=0, where=rows >= 0)
    if largest == math.inf or (largest > _LARGEST_FLOAT32 and not wide):
        advice = "scale the vectors" if wide else "scale the vectors, or give them as float64"
        raise InputError(f"a distance is {largest:.3g}, too large to report; {advice}")
