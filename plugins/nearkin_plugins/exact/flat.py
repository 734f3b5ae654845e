"""The layout ``flat/1``, whose one array is ``vectors``, (count, dimension), and its scan."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.exact import LAYOUT, _kernels
from nearkin_plugins.kernels.rows import dtype_code, metric_code


def build(problem: nk.IndexProblem, options: object, context: nk.Context) -> nk.Structure:
    """Keep the vectors."""
    return problem.structure(LAYOUT, {"vectors": problem.vectors})


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors at ``rows``."""
    return structure.arrays["vectors"][rows]


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless the array is as the structure states."""
    structure.expect("vectors", structure.dtype, structure.count, structure.dimension)


def search(problem: nk.SearchProblem, options: object, context: nk.Context) -> tuple[Array, Array]:
    """Return the true neighbours of each query."""
    base, queries = problem.structure.arrays["vectors"], problem.queries
    distances = np.empty((len(queries), problem.k))
    rows = np.empty((len(queries), problem.k), np.int64)
    codes = metric_code(problem.structure.metric), dtype_code(base), dtype_code(queries)

    def scan(start: int, stop: int) -> None:
        part = queries[start:stop], distances[start:stop], rows[start:stop]
        _kernels.scan(*codes, base, problem.allowed, problem.max_distance, *part)

    context.map_chunks(scan, len(queries), max(1, 10**8 // base.size))
    return distances, rows
