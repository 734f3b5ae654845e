"""Which matches are possible, and how alike their nodes look."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.context import Context
from nearkin.errors import InputError, TooLargeError
from nearkin.kinds.index.index import build_index
from nearkin.kinds.index.structure import Neighbors
from nearkin.kinds.index.vectors import Metric
from nearkin.kinds.matches import MatchProblem
from nearkin.options import convert

_MOST_CANDIDATES = 2**31 - 1
_COMPARED_AT_ONCE = 1 << 20


def is_sparse(value: object) -> bool:
    """Return whether ``value`` is one of SciPy's sparse matrices, without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def require_count(count: int) -> None:
    """Refuse more candidates than a matcher could hold its working vectors for."""
    if count > _MOST_CANDIDATES:
        raise TooLargeError(f"{count:,} candidates are past the limit of 2**31; pass candidates=")
    require_memory(48 * count, f"matching {count:,} candidates (candidates= would cut them down)")


def listed(candidates: Any, n_a: int, n_b: int) -> Array:
    """Return the (m, 2) pairs that a table of nodes or a mask allows, in the order given."""
    if isinstance(candidates, Neighbors):
        candidates = candidates.indices
    table = candidates if is_sparse(candidates) else as_numbers(candidates, "candidates")
    if is_sparse(table) or table.dtype == bool:
        if table.shape != (n_a, n_b):
            raise InputError(f"candidates is a mask of shape {table.shape}; wanted {(n_a, n_b)}")
        return in_order(np.stack(table.nonzero(), axis=1).astype(np.int64), n_b)
    table = as_array(table, "candidates", np.int64, (n_a, "k"))
    if len(bad := np.argwhere((table < -1) | (table >= n_b))):
        raise InputError(
            f"candidates has {table[tuple(bad[0])]} in row {bad[0, 0]}; wanted 0 to {n_b - 1}, "
            "or -1 for none"
        )
    return np.stack([np.nonzero(table >= 0)[0], table[table >= 0]], axis=1)


def in_order(pairs: Array, n_b: int) -> Array:
    """Return ``pairs`` sorted, without repeats."""
    keys = np.sort(pairs[:, 0] * n_b + pairs[:, 1])
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(n_b, 1)), axis=1)


def _distances(a: Array, b: Array, metric: Metric) -> Array:
    if metric == "hamming":
        return np.asarray(np.bitwise_count(a ^ b).sum(axis=1))
    a, b = a.astype(np.float64), b.astype(np.float64)
    if metric in ("l1", "l2"):
        return np.asarray(np.linalg.norm(a - b, 1 if metric == "l1" else 2, axis=1))
    products: Array = np.einsum("md,md->m", a, b)
    if metric == "dot":
        return -products
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.asarray(1 - products / np.where(lengths > 0, lengths, 1))


def _likeness(descriptors: MatchProblem, pairs: Array | None, context: Context) -> Array:
    """Return a Gaussian of each candidate's descriptor distance, scaled by the mean distance."""
    a, b = descriptors.descriptors_a, descriptors.descriptors_b
    count = len(a) * len(b) if pairs is None else len(pairs)
    if not count:
        return np.zeros(0)

    def measure(start: int, stop: int) -> Array:
        left, right = (
            np.divmod(np.arange(start, stop), len(b)) if pairs is None else pairs[start:stop].T
        )
        return _distances(a[left], b[right], descriptors.metric)

    size = max(1, _COMPARED_AT_ONCE // a.shape[1])
    distances = np.concatenate(context.map_chunks(measure, count, size))
    distances = distances - min(distances.min(), 0)
    return np.asarray(np.exp(-2 * (distances / (distances.mean() or 1)) ** 2))


def choose(
    candidates: Any,
    descriptors: tuple[ArrayLike, ArrayLike] | MatchProblem | None,
    metric: Metric | None,
    sizes: tuple[int, int],
    context: Context,
) -> tuple[Array | None, Array | None]:
    """Return the sorted candidate pairs (None for all), and their likeness from 0 to 1, if any."""
    if descriptors is not None and not isinstance(descriptors, MatchProblem):
        if not isinstance(descriptors, tuple | list) or len(descriptors) != 2:
            raise InputError("descriptors must be a pair: one (n, dimension) array for each side")
        descriptors = MatchProblem.of(*descriptors, metric)
    if descriptors is not None:
        found = len(descriptors.descriptors_a), len(descriptors.descriptors_b)
        if found != sizes:
            raise InputError(f"descriptors has {found} rows; wanted one for each node, {sizes}")
    if isinstance(candidates, int | np.integer):
        count = convert(candidates, int, "candidates")
        if descriptors is None or count < 1:
            raise InputError(
                f"candidates is {count}; a count must be over 0, and needs descriptors"
            )
        index = build_index(descriptors.descriptors_b, descriptors.metric, context=context)
        count = max(1, min(count, sizes[1]))
        candidates = index.search(descriptors.descriptors_a, k=count, context=context)
    pairs = None if candidates is None else in_order(listed(candidates, *sizes), sizes[1])
    require_count(sizes[0] * sizes[1] if pairs is None else len(pairs))
    return pairs, None if descriptors is None else _likeness(descriptors, pairs, context)
