"""The points that a graph is walked on: the vectors themselves, or a quicker stand-in.

A stand-in is the vector in a frame, as bytes if that keeps neighbours apart and else as float32,
with zeros to fill its last cache line. Queries have unit length first under cosine and dot.
"""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.graph import _kernels
from nearkin_plugins.kernels import frames
from nearkin_plugins.kernels.rows import dtype_code

#: Beyond this, a lane's sum of squared bytes could pass 32 bits.
MOST_COLUMNS = 1 << 16
_LINE = 64
# Bytes will do if neighbours are this many of their steps apart, on the average axis.
_FEWEST_STEPS = 4
# Dot products rank as cosines do where the lengths differ by less than this factor.
_EQUAL_LENGTHS = 1.002


def walks_on_vectors(vectors: Array, metric: str) -> bool:
    """Return whether the vectors need no stand-in."""
    whole_lines = vectors.dtype == np.uint8 and vectors.shape[1] % _LINE == 0
    return metric == "hamming" or (whole_lines and metric in ("l2", "l1"))


def width(dimension: int, metric: str, dtype: str) -> int:
    """Return the columns of a stand-in."""
    step = _LINE // np.dtype(dtype).itemsize
    lifted = metric == "dot" and dtype == "float32"
    return -(-(dimension + lifted) // step) * step


def _byte_frame(problem: nk.IndexProblem, context: nk.Context) -> tuple[Array, float]:
    """Return the frame that puts every vector within 0 to 255."""

    def extremes(start: int, stop: int) -> Array:
        part = problem.vectors[start:stop]
        part = frames.as_compared(part, "cosine") if problem.metric == "cosine" else part
        return np.array([part.min(axis=0), part.max(axis=0)], np.float64)

    count, dimension = problem.vectors.shape
    both = np.concatenate(context.map_chunks(extremes, count, 1 + (1 << 18) // dimension))
    low, high = both.min(axis=0) / 2, both.max(axis=0) / 2
    half_range = max(float((high - low).max()), 1e-300)
    return low + high - half_range, 127.5 / half_range


def _frame(problem: nk.IndexProblem, context: nk.Context) -> tuple[Array, float, str]:
    count, dimension = problem.vectors.shape
    if not count or (problem.vectors.itemsize == 1 and problem.metric != "cosine"):
        return np.full(dimension, -128.0 if problem.vectors.dtype == np.int8 else 0.0), 1.0, "uint8"
    gap = frames.neighbor_distance(problem, context)
    center, scale = _byte_frame(problem, context)
    if gap * scale >= _FEWEST_STEPS * (dimension if problem.metric == "l1" else dimension**0.5):
        return center, scale, "uint8"
    return frames.center(problem, context), 1 / gap, "float32"


def _points(
    problem: nk.IndexProblem,
    columns: int,
    center: Array,
    scale: float,
    dtype: str,
    context: nk.Context,
) -> Array:
    vectors, unit = problem.vectors, problem.metric == "cosine"
    require_memory(2 * len(vectors) * columns * np.dtype(dtype).itemsize, "the graph's points")
    points = aligned_empty((len(vectors), columns), dtype)

    def fill(start: int, stop: int) -> None:
        part = points[start:stop]
        part[:, vectors.shape[1] :] = 0
        _kernels.embed(vectors[start:stop], dtype_code(vectors), unit, center, scale, part)

    context.map_chunks(fill, len(vectors), 1 + (1 << 20) // columns)
    return points


def _lengths(vectors: Array, context: nk.Context) -> Array:
    def measure(start: int, stop: int) -> Array:
        return frames.lengths(vectors[start:stop].astype(np.float64))

    parts = context.map_chunks(measure, len(vectors), 1 + (1 << 18) // vectors.shape[1])
    return np.concatenate([np.empty(0), *parts])


def embed(problem: nk.IndexProblem, context: nk.Context) -> tuple[Array, Array, float]:
    """Return the points, and the centre and scale of the frame that takes a query among them.

    Under dot, one more column lifts points of unequal lengths onto the unit sphere. The nearest of
    them to a query with 0 there is the one of the largest product.
    """
    vectors, metric = problem.vectors, problem.metric
    dimension = vectors.shape[1]
    if walks_on_vectors(vectors, metric):
        return vectors, np.zeros(dimension), 1.0
    if metric == "dot":
        lengths = _lengths(vectors, context)
        longest = float(np.clip(lengths.max(initial=0), 1e-300, 1e300))
        if longest > _EQUAL_LENGTHS * lengths.min(initial=longest):
            columns, center = width(dimension, metric, "float32"), np.zeros(dimension)
            points = _points(problem, columns, center, 1 / longest, "float32", context)
            points[:, dimension] = np.sqrt(1 - np.minimum(lengths / longest, 1) ** 2)
            return points, center, 1.0
        problem = problem.replace(metric="cosine")
    center, scale, dtype = _frame(problem, context)
    columns = width(dimension, metric, dtype)
    return _points(problem, columns, center, scale, dtype, context), center, scale
