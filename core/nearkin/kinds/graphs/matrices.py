"""Affinities given as numbers: whole matrices, lists of entries, and quadratic assignment."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.errors import InputError
from nearkin.kinds.graphs.candidates import is_sparse
from nearkin.kinds.graphs.terms import DenseMatrix, Product, SparseMatrix

_BLOCK = 256
_SPARSEST_DENSE = 16
_MOST_FILLED_IN = 1 << 20
_HARD = 1e6  # A cost this large, and far above all others, is a constraint.


def _floats(values: Array, name: str, shape: tuple[int, ...] | None = None) -> Array:
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return as_array(values, name, dtype, shape, infinite=True)


def from_entries(
    pairs: Array, first: Array, second: Array, values: Array
) -> tuple[Array, DenseMatrix | SparseMatrix]:
    """Return the diagonal and the rest of the matrix whose listed entries add up."""
    count = len(pairs)
    diagonal = first == second
    unary = np.bincount(first[diagonal], values[diagonal], count).astype(np.float64)
    a, b = np.ascontiguousarray(pairs.T)
    kept = (a[first] != a[second]) & (b[first] != b[second])
    if count**2 <= min(_MOST_FILLED_IN, 8 * len(values)):
        keys = first[kept] * np.int64(count) + second[kept]
        table = np.bincount(keys, values[kept] / 2, count**2).astype(float).reshape(count, count)
        return unary, DenseMatrix(table + table.T)
    from scipy.sparse import csr_array

    places = first[kept].astype(np.int32), second[kept].astype(np.int32)
    half = csr_array((values[kept] / 2, places), (count, count))
    return unary, SparseMatrix.of(half + half.T)


def from_matrix(
    matrix: Any, pairs: Array, order: Array | None
) -> tuple[Array, DenseMatrix | SparseMatrix]:
    """Return the diagonal and the rest of ``matrix``, whose row ``order[k]`` is ``pairs[k]``."""
    count = len(pairs)
    if is_sparse(matrix):
        entries = matrix.tocoo()
        ranks = np.arange(count) if order is None else np.argsort(order)
        values = _floats(as_numbers(entries.data, "matrix"), "the entries of matrix")
        return from_entries(pairs, ranks[entries.row], ranks[entries.col], values)
    given = _floats(matrix, "matrix")
    require_memory(3 * given.nbytes, "a symmetric copy of matrix")
    given = given if order is None else given[np.ix_(order, order)]
    if _SPARSEST_DENSE * np.count_nonzero(present := given != 0) < given.size:
        places = np.flatnonzero(present)
        return from_entries(pairs, *np.divmod(places, count), given.ravel()[places])
    values = np.empty_like(given)
    a, b = np.ascontiguousarray(pairs.T)
    for row in range(0, count, _BLOCK):  # Blocks keep the transposed reads in the cache.
        for column in range(row, count, _BLOCK):
            rows, columns = slice(row, row + _BLOCK), slice(column, column + _BLOCK)
            with np.errstate(invalid="ignore"):
                block = given[rows, columns] / 2 + given[columns, rows].T / 2
            block[(a[rows, None] == a[columns]) | (b[rows, None] == b[columns])] = 0
            values[rows, columns], values[columns, rows] = block, block.T
    return given.diagonal().astype(np.float64), DenseMatrix(values)


def penalty_cap(unary: Array, values: Array, sign: int, matches: int) -> float | None:
    """Return a modest cost that can stand in for those that forbid a match, if any do.

    It outweighs all the ordinary entries of an assignment together, yet does not drown them in
    single precision, as 1e9 or infinity would.
    """
    ends = [sign * float(f(v, initial=0)) for v in (unary, values) for f in (np.min, np.max)]
    if not all(end < np.inf for end in ends):
        wanted = "-inf" if sign > 0 else "inf"
        raise InputError(f"matrix has an infinite reward; only {wanted}, which forbids, has a use")
    if max(ends) > float(np.finfo(values.dtype).max) / 1e6:
        raise InputError(f"matrix has a reward of {max(ends):g}, too large to sum; scale it down")
    if -min(ends) < _HARD:
        return None
    magnitudes = [np.abs(v[sign * v > -_HARD]).max(initial=0) for v in (unary, values)]
    cap = 2 * max(matches, 1) ** 2 * (float(max(magnitudes)) or 1)
    mildest = min(float(np.abs(v[sign * v <= -_HARD]).min(initial=np.inf)) for v in (unary, values))
    if cap < mildest / 2:
        return cap
    if min(ends) > -np.inf:
        return None
    finite = [np.abs(v[np.isfinite(v)]).max(initial=0) for v in (unary, values)]
    return 2 * max(matches, 1) ** 2 * float(max(finite))


def from_products(flows: ArrayLike, distances: ArrayLike) -> tuple[Array | None, Product]:
    """Return the diagonal and the rest of the Kronecker product of two square matrices."""
    sides = []
    for name, value in (("flows", flows), ("distances", distances)):
        given: Any = value
        matrix = as_numbers(given.toarray() if is_sparse(given) else given, name)
        size = len(matrix) if matrix.ndim else 0
        sides.append(as_array(matrix, name, np.float64, (size, size)).copy())
    a, b = sides
    if float(np.abs(a).max(initial=0)) * float(np.abs(b).max(initial=0)) > 1e290:
        raise InputError("the products of flows and distances overflow; scale them down")
    unary = np.outer(a.diagonal(), b.diagonal()).ravel()
    np.fill_diagonal(a, 0)
    np.fill_diagonal(b, 0)
    terms = [((a + a.T) / 2, (b + b.T) / 2)]
    if not np.array_equal(a, a.T) and not np.array_equal(b, b.T):
        terms.append(((a - a.T) / 2, (b - b.T) / 2))
    return unary if unary.any() else None, Product(*map(np.stack, zip(*terms)))
