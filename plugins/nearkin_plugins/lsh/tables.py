"""Building the layout ``lsh/1``, which docs/index-methods.md describes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels import candidates, frames
from nearkin_plugins.kernels.numbering import expect_below
from nearkin_plugins.kernels.rows import dtype_code
from nearkin_plugins.lsh import LAYOUT, MOST_BITS, Lsh, _kernels

_SLOT_IN_NEIGHBOR_DISTANCES = 4
_SIGN_ONLY = 2.0**-10
_MOST_POSITIONS = 1024


def accepts(problem: nk.IndexProblem) -> bool | str:
    """Return True, or the reason to decline."""
    return candidates.accepts(problem, ("l2", "cosine", "hamming"))


def hashing(
    metric: str, arrays: Mapping[str, Array], metadata: Mapping[str, Any]
) -> tuple[Any, ...]:
    """Return the hash functions as the kernels take them."""
    if metric == "hamming":
        return arrays["positions"], None, 1.0, False
    return arrays["directions"], arrays["center"], metadata["scale"], metric == "cosine"


def _choose_positions(vectors: Array, tables: int, bits: int, context: nk.Context) -> Array:
    """Sample bits that are evenly set, unlike the rest of their key, and little used elsewhere."""
    rng = np.random.default_rng(context.seed)
    some = np.unpackbits(frames.sample(vectors, 4096, context), axis=1, bitorder="little")
    shuffled = rng.permutation(some.shape[1])
    ones = some.sum(axis=0, dtype=np.int64)[shuffled]
    pool = shuffled[np.argsort(abs(2 * ones - len(some)), kind="stable")[:_MOST_POSITIONS]]
    signs = some[:, pool] * np.float32(2) - 1
    with context.blas():
        likeness = (signs.T @ signs / max(len(some), 1)).astype(np.float64) ** 2
    bias = (signs.sum(axis=0, dtype=np.float64) / max(len(some), 1)) ** 2
    uses = np.zeros(len(pool))
    positions = np.empty((tables, bits), np.int32)
    for table in positions:
        costs = 2 * bias + 0.1 * uses + 0.05 * rng.random(len(pool))
        for bit in range(bits):
            best = costs.argmin()
            table[bit] = pool[best]
            uses[best] += 1
            costs += likeness[best]
            costs[best] += 100
    return positions


def _choose_functions(
    problem: nk.IndexProblem, options: Lsh, bits: int, context: nk.Context
) -> tuple[dict[str, Array], dict[str, Any]]:
    if problem.metric == "hamming":
        return {"positions": _choose_positions(problem.vectors, options.tables, bits, context)}, {}
    shape = options.tables, bits, problem.vectors.shape[1]
    directions = np.random.default_rng(context.seed).standard_normal(shape, np.float32)
    scale = _SIGN_ONLY
    if problem.metric == "l2" and options.width is not None:
        scale = 1 / options.width
    elif problem.metric == "l2":
        scale = 1 / frames.neighbor_distance(problem, context) / _SLOT_IN_NEIGHBOR_DISTANCES
    return {"directions": directions, "center": frames.center(problem, context)}, {"scale": scale}


def build(problem: nk.IndexProblem, options: Lsh, context: nk.Context) -> nk.Structure:
    """Return the hash tables of the problem's vectors."""
    count, dimension = problem.vectors.shape
    tables = options.tables
    bits = options.bits or min(max(count.bit_length() - 3, 1), MOST_BITS, 8 * dimension)
    require_memory(4 * tables * (2 * count + (1 << bits) + bits * dimension), f"{tables} tables")
    arrays, metadata = _choose_functions(problem, options, bits, context)
    functions = hashing(problem.metric, arrays, metadata)
    vectors = candidates.stored(problem.vectors, context)
    keys = np.empty((tables, count), np.int32)
    context.map_chunks(
        lambda start, stop: _kernels.hash_rows(
            functions, vectors, dtype_code(vectors), start, stop, keys
        ),
        count,
        1 + (1 << 27) // (tables * bits * (dimension + 32)),
        "Hashing",
    )
    starts = np.zeros((tables, (1 << bits) + 1), np.int32)
    rows = np.empty((tables, count), np.int32)
    context.map(lambda t: _kernels.fill_table(keys[t], starts[t], rows[t]), range(tables))
    arrays.update(vectors=vectors, starts=starts, rows=rows)
    return problem.structure(LAYOUT, arrays, metadata)


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless a search can trust the structure."""
    count, dimension = structure.count, structure.dimension
    structure.expect("vectors", structure.dtype, count, dimension)
    if structure.metric == "hamming":
        functions = structure.expect("positions", "int32", None, None)
        expect_below("positions", functions, 8 * dimension)
    else:
        functions = structure.expect("directions", "float32", None, None, dimension)
        structure.expect("center", "float64", dimension)
        if not isinstance(structure.metadata["scale"], float):
            raise ValueError("the scale is not a number")
    tables, bits = functions.shape[:2]
    if not 1 <= tables <= 256 or not 1 <= bits <= MOST_BITS:
        raise ValueError(f"{tables} tables of {bits} bits are out of range")
    expect_below("rows", structure.expect("rows", "int32", tables, count), count)
    starts = structure.expect("starts", "int32", tables, (1 << bits) + 1)
    expect_below("starts", starts, count + 1)
    if np.any(starts[:, 1:] < starts[:, :-1]):
        raise ValueError("the buckets are out of order")
