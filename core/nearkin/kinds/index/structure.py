"""What builders and searchers take and give."""

import math
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.kinds.index.vectors import Metric
from nearkin.record import Record


def _frozen_arrays(arrays: Mapping[str, Array]) -> Mapping[str, Array]:
    return types.MappingProxyType({name: read_only(array) for name, array in arrays.items()})


@attrs.frozen(eq=False)
class Structure:
    """A built index, as data. Make one with :meth:`IndexProblem.structure`.

    Attributes
    ----------
    layout
        A name with a version, such as ``"kdtree/1"``. Its builder documents its arrays.
    arrays, metadata
        Read-only arrays, and values that JSON can hold. They are all that is saved, and they do
        not depend on the SIMD level.
    count, dimension, dtype, metric
        Those of the vectors. Rows are numbered from 0 in the order that they were given.
    cache
        Where a searcher may keep whatever it derives from the rest. It is never saved.
    """

    layout: str
    arrays: Mapping[str, Array] = attrs.field(converter=_frozen_arrays, repr=False)
    metadata: Mapping[str, Any] = attrs.field(repr=False)
    count: int
    dimension: int
    dtype: str
    metric: Metric
    cache: dict[Any, Any] = attrs.field(factory=dict, init=False, repr=False)

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(array.nbytes for array in self.arrays.values())

    def expect(self, name: str, dtype: str, *shape: int | None) -> Array:
        """Return an array, once its dtype and shape are as stated; for a builder's ``validate``."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(s in (None, f) for s, f in zip(shape, array.shape))
        if array.dtype != dtype or not fits:
            raise ValueError(f"{name} is {array.dtype} {array.shape}; wanted {dtype} {shape}")
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        facts = self.count, self.dimension, self.dtype, self.metric
        return Structure, (self.layout, dict(self.arrays), dict(self.metadata), *facts)


@attrs.frozen(eq=False, repr=False)
class IndexProblem(Record):
    """Vectors to index.

    Attributes
    ----------
    vectors
        (n, dimension), finite and C-contiguous: uint8, int8, float16, float32 or float64. They may
        be memory-mapped, and n may be 0. A builder that ``streams`` may find gaps between rows.
    metric
        Under ``"hamming"``, the vectors are packed bits.
    recall, k
        The recall at k that searches must be able to reach; None asks ``"auto"`` for exact search.
    batch_size
        About how many queries each search will have; None means many.
    """

    vectors: Array
    metric: Metric = "l2"
    recall: float | None = None
    k: int = 10
    batch_size: int | None = None

    def structure(
        self, layout: str, arrays: Mapping[str, Array], metadata: Mapping[str, Any] | None = None
    ) -> Structure:
        """Return the structure of these vectors that has the given layout."""
        count, dimension = self.vectors.shape
        dtype = self.vectors.dtype.name
        return Structure(layout, arrays, metadata or {}, count, dimension, dtype, self.metric)


@attrs.define(eq=False)  # Freezing would cost each search a microsecond.
class SearchProblem:
    """Queries to answer from a structure.

    The answer is (distances, rows), both (queries, k), float32 or float64 and int64, nearest first
    with ties to the lower row, and padded with row -1 at infinity. An index derives radius search
    from this, so a searcher should prune by ``max_distance``.

    Attributes
    ----------
    queries
        (queries, dimension), finite and C-contiguous, and at least one. They have the structure's
        dtype if that holds them exactly; else float32 if that does; else float64.
    k
        From 1 to the structure's count.
    max_distance
        Only rows this near or nearer count. It is in the metric's own units: l2 is not squared.
    allowed
        None, or one bool for each row: only those set may be returned. A budget should count
        allowed rows alone, so that recall holds. The array never changes afterwards.
    hidden
        Set only by tuning, when the queries are rows of the structure: one bool for each row, set
        for those rows and their near-copies. They are never allowed. A searcher that walks from
        row to row must not step on them either, since their links would give the answer away.
    """

    structure: Structure
    queries: Array = attrs.field(repr=False)
    k: int
    max_distance: float = math.inf
    allowed: Array | None = attrs.field(default=None, repr=False)
    hidden: Array | None = attrs.field(default=None, repr=False)


class Neighbors(NamedTuple):
    """The (n, k) distances and ids of each query's neighbours, nearest first."""

    distances: Array
    indices: Array


class RadiusNeighbors(NamedTuple):
    """Neighbours within a radius, nearest first. Query i owns ``starts[i]:starts[i + 1]``."""

    starts: Array
    distances: Array
    indices: Array


def merge_neighbors(answers: list[tuple[Array, Array]], queries: int, k: int) -> Neighbors:
    """Return the best k of several (distances, rows), padded. Ties go to the earlier answer."""
    if len(answers) == 1 and answers[0][1].shape[1] == k:
        return Neighbors(*answers[0])
    parts, missing = answers, (queries, k - sum(rows.shape[1] for _, rows in answers))
    if missing[1] > 0:
        parts = [*answers, (np.full(missing, np.inf, np.float32), np.full(missing, -1, np.int64))]
    distances, rows = (np.concatenate(column, axis=1) for column in zip(*parts))
    if len(answers) < 2:
        return Neighbors(distances, rows)
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    if queries > 1:
        order = order + np.arange(0, rows.size, rows.shape[1])[:, None]
    return Neighbors(distances.take(order), rows.take(order))
