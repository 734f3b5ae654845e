"""The points that a graph is walked on: the vectors themselves, or a quicker stand-in."""

from typing import Any

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.graph import _kernels
from nearkin_plugins.kernels import frames
from nearkin_plugins.kernels.rows import dtype_code, metric_code

# Bytes will do if neighbours are this many of their steps apart, on the average axis.
_FEWEST_STEPS = 4


def walks_on_vectors(dtype: str, metric: str) -> bool:
    """Return whether the vectors need no stand-in."""
    return dtype == "uint8" and metric in ("l2", "l1", "hamming")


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


def _frame(problem: nk.IndexProblem, context: nk.Context) -> tuple[Array, float, type]:
    count, dimension = problem.vectors.shape
    if walks_on_vectors(problem.vectors.dtype.name, problem.metric) or not count:
        return np.zeros(dimension), 1.0, np.uint8
    gap = frames.neighbor_distance(problem, context)
    if problem.metric == "dot":
        return np.zeros(dimension), 1 / gap, np.float32
    center, scale = _byte_frame(problem, context)
    if gap * scale >= _FEWEST_STEPS * (dimension if problem.metric == "l1" else dimension**0.5):
        return center, scale, np.uint8
    return frames.center(problem, context), 1 / gap, np.float32


def embed(problem: nk.IndexProblem, context: nk.Context) -> tuple[Array, Array, dict[str, Any]]:
    """Return the points, the centre of their frame, and the metadata that queries need.

    Under dot, one more column brings all points to one length. The nearest of them to a query with
    0 there is the one of the largest product.
    """
    vectors, metric = problem.vectors, problem.metric
    center, scale, dtype = _frame(problem, context)
    if walks_on_vectors(vectors.dtype.name, metric):
        return vectors, center, {"scale": scale}
    shape = len(vectors), vectors.shape[1] + (metric == "dot")
    require_memory(shape[0] * shape[1] * np.dtype(dtype).itemsize, "the graph's points")
    points = aligned_empty(shape, dtype)
    codes = dtype_code(vectors), metric_code(metric)

    def fill(start: int, stop: int) -> None:
        scratch = np.empty(shape[1], np.float32)
        _kernels.embed(vectors[start:stop], *codes, center, scale, scratch, points[start:stop])

    context.map_chunks(fill, len(vectors), 1 + (1 << 20) // shape[1])
    if metric != "dot" or not len(points):
        return points, center, {"scale": scale}
    squares = np.einsum("ij,ij->i", points, points, dtype=np.float64)
    points[:, -1] = np.sqrt(squares.max() - squares)
    return points, center, {"scale": float(np.sqrt(squares.max()))}
