"""Vectors to test on, and the judge of answers, for the checks of builders and searchers.

Exact methods must match the definition. Approximate ones may miss neighbours and may estimate
distances, so they must only give well-formed answers that are mostly right on easy data.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.kinds.index.structure import IndexProblem
from nearkin.kinds.index.vectors import DTYPES, METRICS, Metric
from nearkin.testing.subject import require

#: Test vectors come in tight groups of this many, far from other groups.
GROUP = 5


def true_distances(queries: Array, vectors: Array, metric: Metric) -> Array:
    """Return the (queries, vectors) distances, by definition. A zero vector's cosine is 0."""
    if metric == "hamming":
        differences: Array = queries[:, None] ^ vectors
        return np.asarray(np.unpackbits(differences, axis=2).sum(axis=2, dtype=np.float64))
    a, b = queries.astype(np.float64), vectors.astype(np.float64)
    if metric in ("l2", "l1"):
        return np.asarray(np.linalg.norm(a[:, None] - b, int(metric[1]), axis=2))
    if metric == "dot":
        return -(a @ b.T)
    lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return np.asarray(1 - a @ b.T / np.where(lengths > 0, lengths, 1))


@functools.cache
def grouped(
    dtype: str, metric: Metric, count: int = 300, dimension: int = 19
) -> tuple[IndexProblem, Array]:
    """Return vectors in shuffled groups, and 24 queries that each lie within a group."""
    rng = np.random.default_rng([count, dimension])
    groups = count // GROUP + 1
    members = np.append(rng.permutation(count) // GROUP, rng.integers(max(groups - 1, 1), size=24))
    values: Array
    if metric == "hamming":
        centers = rng.random((groups, dimension * 8)) < 0.5
        values = np.packbits(centers[members] ^ (rng.random(centers[members].shape) < 0.02), axis=1)
    else:
        directions = rng.normal(size=(groups, dimension))
        if dimension > 3:  # Equal lengths make a group nearest by dot product too.
            directions /= np.linalg.norm(directions, axis=1, keepdims=True) / 3
        values = 40 * directions[members] + rng.normal(0, 2, (len(members), dimension))
        if np.dtype(dtype).kind != "f":
            values = values.round().clip(-128, 127) + (128 if dtype == "uint8" else 0)
    values = read_only(values.astype(dtype))
    return IndexProblem(values[:count], metric), values[count:]


def every_type() -> Iterator[tuple[IndexProblem, Array]]:
    """Yield a problem and queries for each pair of dtype and metric."""
    for metric in METRICS:
        for dtype in DTYPES[: 1 if metric == "hamming" else None]:
            yield grouped(dtype.name, metric)


def usual_types(count: int = 300, dimension: int = 19) -> Iterator[tuple[IndexProblem, Array]]:
    """Yield a problem and queries of floats, bytes and bits."""
    yield grouped("float32", "l2", count, dimension)
    yield grouped("uint8", "l2", count, dimension)
    yield grouped("float32", "cosine", count, dimension)
    yield grouped("uint8", "hamming", count, dimension)


def judge(
    answer: tuple[Array, Array],
    problem: IndexProblem,
    queries: Array,
    k: int,
    *,
    exact: bool,
    recall: float | None = 0.6,
    allowed: Array | None = None,
    max_distance: float = math.inf,
) -> None:
    """Fail unless ``answer`` is a fair one. With no ``recall``, an inexact one needs only form."""
    vectors, (distances, rows) = problem.vectors, answer
    case = f"for {vectors.shape} {vectors.dtype} under {problem.metric}, k={k}, "
    _judge_form(distances, rows, (len(queries), k), len(vectors), case)
    found = rows >= 0
    require(
        allowed is None or allowed[rows[found]].all(), case + "it gave a row that is not allowed"
    )
    require(
        np.all(distances[found] <= max_distance + 1e-6 * abs(max_distance)),
        case + "it gave a row beyond max_distance, which is in the metric's own units",
    )
    if not len(vectors) or not (exact or recall):
        return
    truth = true_distances(queries, vectors, problem.metric)
    typical = float(np.abs(truth).mean()) + (problem.metric == "cosine")
    slack = typical * (1e-12 if vectors.dtype == np.float64 else 1e-5)
    actual = np.take_along_axis(truth, rows, axis=1)
    error = np.abs(distances - actual)[found]
    require(
        not error.size or (error.max() <= slack if exact else np.median(error) <= 0.3 * typical),
        case + f"its distances are off by up to {error.max(initial=0):.3g}; l2 is not squared, "
        "cosine is 1 - cos, and dot is negated",
    )
    eligible = (truth <= max_distance) & (True if allowed is None else allowed)
    best = np.sort(np.where(eligible, truth, np.inf), axis=1)[:, :k]
    wanted = np.isfinite(best).sum(axis=1)
    good = (found & (actual <= best[:, -1:] + slack)).sum(axis=1)
    share = np.minimum(good, wanted).sum() / wanted.sum() if wanted.any() else 1.0
    require(
        share >= (1 if exact else recall or 0),
        case + f"it found {share:.0%} of the true neighbours"
        + (", though it is declared exact" if exact else ", on data made to be easy"),
    )  # fmt: skip


def _judge_form(
    distances: Array, rows: Array, shape: tuple[int, int], count: int, case: str
) -> None:
    require(distances.shape == rows.shape == shape, case + f"both arrays must have shape {shape}")
    require(
        rows.dtype == np.int64 and distances.dtype in (np.float32, np.float64),
        case + "rows must be int64, and distances float32 or float64",
    )
    require(np.all((rows >= -1) & (rows < count)), case + "it gave a row that does not exist")
    require(
        np.array_equal(rows < 0, distances == np.inf) and not np.isnan(distances).any(),
        case + "a missing neighbour must be row -1 at distance inf, and no distance may be NaN",
    )
    require(np.all(distances[:, 1:] >= distances[:, :-1]), case + "the nearest must come first")
    ordered = np.sort(rows, axis=1)
    repeated = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)
    require(not repeated.any(), case + "it gave one row twice for a query")
