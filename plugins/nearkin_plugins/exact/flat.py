"""The layout ``flat/1``, whose one array is ``vectors``, (count, dimension), and its scan.

The vectors are searched in slabs, each with codes of its own, which are made on first need.
"""

from contextlib import nullcontext

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.index.structure import merge_neighbors
from nearkin_plugins.exact import LAYOUT
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.coding import bytes_a_row
from nearkin_plugins.kernels.slab import Slab

_SLAB_ELEMENTS = 1 << 25
_SLAB_ROWS = 1 << 18
_WORTH_A_POOL = 1 << 20  # distances
# Codes beyond this are made again for each search, since the vectors may not fit in memory.
_MOST_KEPT_BYTES = 1 << 30


def build(problem: nk.IndexProblem, options: object, context: nk.Context) -> nk.Structure:
    """Keep the vectors."""
    return problem.structure(LAYOUT, {"vectors": problem.vectors})


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors at ``rows``."""
    return structure.arrays["vectors"][rows]


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless the array is as the structure states."""
    structure.expect("vectors", structure.dtype, structure.count, structure.dimension)


def _slabs(structure: nk.Structure) -> list[tuple[int, Slab]]:
    """Return each slab with its first row."""
    base, metric = structure.arrays["vectors"], structure.metric
    size = max(1, min(_SLAB_ROWS, _SLAB_ELEMENTS // structure.dimension))
    code_bytes = bytes_a_row(base, metric)
    return [
        (first, Slab(base[first : first + size], metric, first * code_bytes < _MOST_KEPT_BYTES))
        for first in range(0, len(base), size)
    ]


def derived_bytes(structure: nk.Structure) -> int:
    """Return the size of the codes that searches keep."""
    kept = sum(len(slab.vectors) for _, slab in _slabs(structure) if slab.keeps_codes)
    return kept * bytes_a_row(structure.arrays["vectors"], structure.metric)


def _search_slab(
    problem: nk.SearchProblem, first: int, slab: Slab, context: nk.Context
) -> tuple[Array, Array]:
    count = len(slab.vectors)
    allowed = None if problem.allowed is None else problem.allowed[first : first + count]
    k, limit = min(problem.k, count), scan.limit_of(problem)
    distances, rows = slab.search(problem.queries, k, limit, allowed, context)
    return distances, np.where(rows < 0, -1, rows + first) if first else rows


def search(problem: nk.SearchProblem, options: object, context: nk.Context) -> tuple[Array, Array]:
    """Return the true neighbours of each query."""
    structure, count = problem.structure, len(problem.queries)
    scan.check_magnitudes(problem, structure.arrays["vectors"])
    if "slabs" not in structure.cache:
        structure.cache["slabs"] = _slabs(structure)
    slabs: list[tuple[int, Slab]] = structure.cache["slabs"]
    if len(slabs) == 1:
        with context.pool() if count * structure.count > _WORTH_A_POOL else nullcontext():
            answer = _search_slab(problem, *slabs[0], context)
    else:
        # A few queries cannot occupy the threads, so slabs do. Many go one slab at a time.
        together = max(1, 4096 // count)
        answers: list[tuple[Array, Array]] = []
        with context.task("searching", len(slabs)) as task:
            quiet = nk.Context.of(context, progress=False)
            for start in range(0, len(slabs), together):
                group = slabs[start : start + together]
                answers += quiet.map(lambda slab: _search_slab(problem, *slab, quiet), group)
                answers = [merge_neighbors(answers, count, problem.k)]
                task.advance(len(group))
        answer = answers[0]
    scan.check_distances(problem, *answer)
    return answer
