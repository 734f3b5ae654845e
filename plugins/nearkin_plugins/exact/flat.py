"""The layout ``flat/1``, whose one array is ``vectors``, (count, dimension), and its scan.

The vectors are searched in slabs, each with codes of its own, which are made on first need.
"""

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.index.structure import merge_neighbors
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.exact import LAYOUT
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.coding import Coding, Form, are_own_codes, encode, uncoded

_SLAB_ELEMENTS = 1 << 25
_SLAB_ROWS = 1 << 18
# Codes beyond this are made again for each search, since the vectors may not fit in memory.
_MOST_KEPT_BYTES = 1 << 30
# Coding the vectors costs as much as this many queries without codes.
_QUERIES_BEFORE_CODING = 4


def build(problem: nk.IndexProblem, options: object, context: nk.Context) -> nk.Structure:
    """Keep the vectors."""
    return problem.structure(LAYOUT, {"vectors": problem.vectors})


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors at ``rows``."""
    return structure.arrays["vectors"][rows]


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless the array is as the structure states."""
    structure.expect("vectors", structure.dtype, structure.count, structure.dimension)


@attrs.define
class _Slab:
    """Some rows, and what earlier searches have learnt about them. None of it changes a result."""

    first: int
    vectors: Array
    metric: Metric
    keeps_codes: bool
    queries_seen: int = 0
    needs_floats: bool = False
    codings: dict[bool, Coding] = attrs.field(factory=dict)

    def coding(self, floats: bool, context: nk.Context) -> Coding:
        coding = self.codings.get(floats) or encode(
            self.vectors, self.metric, context, floats=floats
        )
        if self.keeps_codes:
            self.codings[floats] = coding
        return coding

    def search(self, problem: nk.SearchProblem, context: nk.Context) -> tuple[Array, Array]:
        """Try bytes; then floats, for the queries that bytes left too much to recheck."""
        queries, count = problem.queries, len(self.vectors)
        k, limit = min(problem.k, count), scan.limit_of(problem)
        allowed = problem.allowed
        if allowed is not None:
            allowed = allowed[self.first : self.first + count]

        def run(coding: Coding, chosen: Array, patience: int) -> tuple[Array, ...]:
            def batch(part: Array) -> tuple[Array, Array]:
                return scan.nearest(
                    coding, part, k, limit=limit, allowed=allowed, patience=patience
                )

            work = scan.work_of(coding, count, k + patience // 8)
            return scan.in_batches(batch, chosen, k, work, context, label="searching")

        self.queries_seen = len(queries) + (self.queries_seen if self.keeps_codes else 0)
        few = self.queries_seen <= _QUERIES_BEFORE_CODING and self.metric != "hamming"
        if few or count <= 2 * k:
            coding = uncoded(self.vectors, self.metric)
        else:
            coding = self.coding(self.needs_floats, context)
        patience = 16 * k + 64 + count // 16
        distances, rows = run(coding, queries, patience)
        left = (rows[:, 0] == scan.GAVE_UP).nonzero()[0]
        if len(left) > _QUERIES_BEFORE_CODING and coding.form < Form.BITS:
            self.needs_floats = 2 * len(left) > len(queries)
            coding = self.coding(True, context)
            distances[left], rows[left] = run(coding, queries[left], patience)
            left = left[rows[left, 0] == scan.GAVE_UP]
        if len(left) > 8 * _QUERIES_BEFORE_CODING:
            allowed = _without_spare_copies(self.vectors, allowed, k)
        if len(left):
            distances[left], rows[left] = run(coding, queries[left], 8 * count)
        return distances, np.where(rows < 0, -1, rows + self.first) if self.first else rows


def _without_spare_copies(vectors: Array, allowed: Array | None, k: int) -> Array:
    """Return a mask of the allowed rows, less those that k earlier ones are identical to."""
    rows = np.arange(len(vectors)) if allowed is None else np.flatnonzero(allowed)
    whole = vectors.view(f"V{vectors[0].nbytes}").ravel()
    rows = rows[np.argsort(whole[rows], kind="stable")]
    ordered = whole[rows]
    mask = np.zeros(len(vectors), bool)
    mask[rows] = True
    mask[rows[k:][ordered[k:] == ordered[:-k]]] = False
    return mask


def _slabs(structure: nk.Structure) -> list[_Slab]:
    base, metric = structure.arrays["vectors"], structure.metric
    size = max(1, min(_SLAB_ROWS, _SLAB_ELEMENTS // structure.dimension))
    code_bytes = 4 + (0 if are_own_codes(base, metric) else structure.dimension)
    return [
        _Slab(first, base[first : first + size], metric, first * code_bytes < _MOST_KEPT_BYTES)
        for first in range(0, len(base), size)
    ]


def search(problem: nk.SearchProblem, options: object, context: nk.Context) -> tuple[Array, Array]:
    """Return the true neighbours of each query."""
    structure, count = problem.structure, len(problem.queries)
    scan.check_magnitudes(problem, structure.arrays["vectors"])
    if "slabs" not in structure.cache:
        structure.cache["slabs"] = _slabs(structure)
    slabs: list[_Slab] = structure.cache["slabs"]
    if len(slabs) == 1:
        answer = slabs[0].search(problem, context)
    else:
        # A few queries cannot occupy the threads, so slabs do; many hold one slab's results at most.
        together = max(1, 4096 // count)
        answers: list[tuple[Array, Array]] = []
        with context.task("searching", len(slabs)) as task:
            quiet = nk.Context.of(context, progress=False)
            for start in range(0, len(slabs), together):
                group = slabs[start : start + together]
                answers += quiet.map(lambda slab: slab.search(problem, quiet), group)
                answers = [merge_neighbors(answers, count, problem.k)]
                task.advance(len(group))
        answer = answers[0]
    scan.check_distances(problem, *answer)
    return answer
