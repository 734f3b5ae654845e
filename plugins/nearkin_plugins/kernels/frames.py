"""Frames, in which float32 serves data of any offset and scale, and the facts that choose them.

A vector x lies at ``(x - center) * scale`` in a frame. Where only its direction counts, x is first
brought to unit length. ``frames.pxd`` does this in kernels.
"""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array


def lengths(vectors: Array) -> Array:
    """Return the lengths of float64 vectors, even where their squares overflow or vanish."""
    with np.errstate(all="ignore"):
        found: Array = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        extreme = ~((found > 1e-140) & (found < 1e140))
        found[extreme] = np.hypot.reduce(vectors[extreme], axis=1, initial=0)
    return found


def as_compared(vectors: Array, metric: str) -> Array:
    """Return the vectors in float64, and under cosine at unit length; zero vectors stay zero."""
    wide = vectors.astype(np.float64)
    if metric == "cosine":
        wide /= np.maximum(lengths(wide), 1e-300)[:, None]
    return wide


def sample(vectors: Array, count: int, context: nk.Context) -> Array:
    """Return up to ``count`` of the vectors, at random."""
    rng = np.random.default_rng(context.seed)
    return vectors[np.sort(rng.choice(len(vectors), min(count, len(vectors)), replace=False))]


def center(problem: nk.IndexProblem, context: nk.Context) -> Array:
    """Return a point amid the vectors, which outliers do not move."""
    some = as_compared(sample(problem.vectors, 1001, context), problem.metric)
    return np.quantile(some, 0.5, axis=0, method="lower") if len(some) else some.sum(axis=0)


def neighbor_distance(problem: nk.IndexProblem, context: nk.Context) -> float:
    """Return the usual distance from a vector to its tenth neighbour, or 1 if there is none.

    It is Euclidean, between unit vectors under cosine, unless the metric is l1.
    """
    metric = problem.metric
    index = nk.build_index(problem.vectors, metric, method="exact", context=context)
    found = index.search(sample(problem.vectors, 48, context), 11, context=context).distances
    distances = np.where(np.isfinite(found), found, 0).max(axis=1).astype(np.float64)
    if metric == "cosine":
        distances = np.sqrt(2 * distances)
    distances = distances[distances > 1e-300]
    return float(np.quantile(distances, 0.5, method="lower")) if len(distances) else 1.0
