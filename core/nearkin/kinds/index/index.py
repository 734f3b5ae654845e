"""The one index class, and the function that builds it."""

import math
import threading
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin import dispatch, registry
from nearkin.arrays import Array, as_array, as_numbers
from nearkin.context import Context
from nearkin.dispatch import Choice, Role, Selection
from nearkin.errors import InputError
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.kinds.index import persistence, search, tuning
from nearkin.kinds.index.snapshot import Snapshot
from nearkin.kinds.index.structure import (
    IndexProblem,
    Neighbors,
    RadiusNeighbors,
    SearchProblem,
    Structure,
)
from nearkin.kinds.index.vectors import Metric, as_like, as_metric, as_vectors
from nearkin.options import convert
from nearkin.progress import Progress

BuilderChoice = Annotated[Choice, Role("index_builders")]
SearcherChoice = Annotated[Choice, Role("searchers")]


def _as_k(k: int) -> int:
    count: int = k if type(k) is int else convert(k, int, "k")
    if count < 1:
        raise InputError(f"k is {k}; wanted 1 or more")
    return count


def _as_recall(recall: float) -> float:
    share: float = convert(recall, float, "recall")
    if not 0 < share <= 1:
        raise InputError(f"recall is {recall}; wanted over 0 and at most 1")
    return share


def _as_ids(ids: ArrayLike, name: str = "ids") -> Array:
    array = as_numbers(list(ids) if isinstance(ids, set | frozenset) else ids, name)
    if array.dtype == bool:
        raise InputError(f"{name} is a mask; wanted ids, such as index.ids[mask]")
    return as_array(np.atleast_1d(array), name, np.int64, ("n",))


def _as_new_ids(ids: ArrayLike | None, count: int) -> Array | None:
    if ids is None:
        return None
    array = as_array(_as_ids(ids), "ids", None, (count,)).copy()
    ordered = np.sort(array)
    if count and not 0 <= ordered[0] <= ordered[-1] < 2**63 - 2**40:
        raise InputError(f"ids run from {ordered[0]} to {ordered[-1]}; wanted 0 to 2**63 - 2**40")
    if np.any(repeated := ordered[1:] == ordered[:-1]):
        raise InputError(f"ids has {ordered[1:][repeated][0]} more than once")
    return array


def _select_searcher(
    structure: Structure, choice: Choice, keywords: Mapping[str, Any]
) -> Selection:
    probe = SearchProblem(structure, np.zeros((1, structure.dimension), structure.dtype), 1)
    name, keywords = dispatch.split("searchers", choice, keywords)
    if name == "auto":
        # Whoever names a third party's builder needs no opt-in for the searcher that comes with it.
        plugins = registry.current()
        readers = [
            s for s in plugins.entries("searchers").values() if structure.layout in s.layouts
        ]
        if readers and not any(s.suits and plugins.is_automatic(s) for s in readers):
            name = readers[0].name
    return dispatch.select("searchers", name, probe, keywords)


class Index:
    """Vectors made searchable, by any method. Make one with :func:`build_index`.

    Any number of threads may search at once, even while another adds or removes.
    """

    def __init__(self, snapshot: Snapshot, searcher: Choice = "auto") -> None:
        self._snapshot = snapshot
        self._searcher = _select_searcher(snapshot.structure, searcher, {})
        self._writing = threading.Lock()

    def __len__(self) -> int:
        return self._snapshot.count

    def __repr__(self) -> str:
        return f"Index({self.method!r}, {len(self)} x {self.dimension}, metric={self.metric!r})"

    @property
    def method(self) -> str:
        """The name of the builder."""
        return self._snapshot.builder.name

    @property
    def searcher(self) -> dict[str, Any]:
        """The default searcher's name and settings."""
        return self._searcher.as_choice()

    @property
    def structure(self) -> Structure:
        """What the builder made. Rows added lately may not be in it yet."""
        return self._snapshot.structure

    @property
    def metric(self) -> Metric:
        """The distance that searches use."""
        return self.structure.metric

    @property
    def dimension(self) -> int:
        """The number of columns; bytes, under hamming."""
        return self.structure.dimension

    @property
    def ids(self) -> Array:
        """The ids of the vectors now in the index, oldest first."""
        snapshot = self._snapshot
        return snapshot.live_rows() if snapshot.ids is None else snapshot.ids[snapshot.live_rows()]

    @property
    def nbytes(self) -> int:
        """The size of all that searching needs."""
        snapshot = self._snapshot
        return snapshot.structure.nbytes + sum(a.nbytes for a in snapshot.own_arrays.values())

    def _like(self, vectors: ArrayLike, name: str) -> Array:
        structure = self._snapshot.structure
        return as_like(vectors, name, structure.metric, structure.dimension, structure.dtype)

    def _searcher_for(self, choice: Choice | None, options: Mapping[str, Any]) -> Selection:
        if choice is None and not options:
            return self._searcher
        return _select_searcher(
            self.structure, self.searcher if choice is None else choice, options
        )

    def _finder(
        self, allowed: ArrayLike | None, searcher: Selection, context: Context
    ) -> search.Finder:
        snapshot = self._snapshot
        mask = snapshot.alive
        if allowed is not None:
            rows = snapshot.rows_of(_as_ids(allowed, "allowed"))
            mask = np.zeros(snapshot.rows, bool)
            mask[rows[rows >= 0]] = True
        return search.finder(snapshot, searcher, mask, context)

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        max_distance: float | None = None,
        allowed: ArrayLike | None = None,
        searcher: SearcherChoice | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
        **options: Any,
    ) -> Neighbors:
        """Find the k nearest vectors to each query.

        Parameters
        ----------
        queries
            (n, dimension), or one vector.
        max_distance
            Leave out anything farther.
        allowed
            Search only among these ids.
        searcher, **options
            Another searcher, or other settings, for this call.

        Returns
        -------
        Neighbors
            Always (n, k). A missing neighbour is index -1 at distance ``inf``.
        """
        context = Context.of(context, seed, threads, progress)
        limit = math.inf if max_distance is None else convert(max_distance, float, "max_distance")
        find = self._finder(allowed, self._searcher_for(searcher, options), context)
        return find(self._like(queries, "queries"), _as_k(k), limit)

    def search_radius(
        self,
        queries: ArrayLike,
        radius: float,
        *,
        allowed: ArrayLike | None = None,
        searcher: SearcherChoice | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
        **options: Any,
    ) -> RadiusNeighbors:
        """Find every vector at ``radius`` or nearer. The keywords are those of :meth:`search`."""
        context = Context.of(context, seed, threads, progress)
        find = self._finder(allowed, self._searcher_for(searcher, options), context)
        radius = convert(radius, float, "radius")
        return search.within_radius(find, self._like(queries, "queries"), radius, len(self))

    def add(
        self,
        vectors: ArrayLike,
        ids: ArrayLike | None = None,
        *,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
    ) -> Array:
        """Add vectors, and return their ids: the given ones, or ones never used before."""
        context = Context.of(context, seed, threads, progress)
        array = self._like(vectors, "vectors")
        given = _as_new_ids(ids, len(array))
        with self._writing:
            first = self._snapshot.next_id
            if len(array):
                self._snapshot = self._snapshot.with_added(array, given, context)
        return np.arange(first, first + len(array)) if given is None else given

    def remove(self, ids: ArrayLike, *, context: Context | None = None) -> None:
        """Remove the vectors with these ids. If one is not in the index, none is removed."""
        with self._writing:
            self._snapshot = self._snapshot.with_removed(_as_ids(ids), Context.of(context))

    def tune(
        self,
        recall: float,
        k: int = 10,
        queries: ArrayLike | None = None,
        *,
        searcher: SearcherChoice | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
    ) -> "Index":
        """Return an index on the same structure, with the cheapest settings for a recall at k."""
        context = Context.of(context, seed, threads, progress)
        snapshot = self._snapshot
        vectors = snapshot.vectors(np.arange(snapshot.structure.count))
        if vectors is None:
            raise InputError(f"this {self.method!r} index does not hold the vectors to tune on")
        sample = None if queries is None else self._like(queries, "queries")
        chosen = self._searcher_for(searcher, {})
        wanted = _as_recall(recall), _as_k(k)
        tuned = tuning.tune(snapshot.structure, chosen, vectors, sample, *wanted, context)
        return Index(snapshot, tuned.as_choice())

    def save(self, path: PathLike) -> None:
        """Write the index to one file, for :func:`nearkin.load`."""
        saved.write(path, "Index", *persistence.flatten(self._snapshot, self._searcher))

    @classmethod
    def restore(cls, contents: saved.Saved) -> "Index":
        """Return the index that a saved file holds."""
        return _restored(contents.arrays, contents.metadata)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, persistence.flatten(self._snapshot, self._searcher)


def _restored(arrays: Mapping[str, Array], metadata: Mapping[str, Any]) -> Index:
    return Index(persistence.restore(arrays, metadata), dict(metadata["searcher"]))


def build_index(
    vectors: ArrayLike,
    metric: Metric = "l2",
    *,
    method: BuilderChoice = "auto",
    ids: ArrayLike | None = None,
    recall: float | None = None,
    k: int = 10,
    searcher: SearcherChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Index:
    """Make vectors searchable: exactly, unless a recall or a method is named.

    Parameters
    ----------
    vectors
        (n, dimension). The index does not change when this array does.
    metric
        Euclidean distance, 1 - cos, the negated dot product, l1, or hamming on packed bits.
    ids
        The vectors' own distinct, non-negative integers; by default 0 to n - 1.
    recall, k
        The share of the true k nearest that searches should find.
    searcher
        The default searcher.

    Examples
    --------
    >>> build_index([[0, 0], [3, 4]]).search([[3, 3]], k=1).indices
    array([[1]])
    """
    context = Context.of(context, seed, threads, progress)
    metric = as_metric(metric)
    wanted = None if recall is None else _as_recall(recall)
    problem = IndexProblem(as_vectors(vectors, "vectors", metric), metric, wanted, _as_k(k))
    count = len(problem.vectors)
    given = _as_new_ids(ids, count)
    next_id = count if given is None else int(given.max(initial=-1)) + 1
    builder = dispatch.select("index_builders", method, problem, options)
    snapshot = Snapshot.build(builder, problem, context, next_id=next_id, ids=given)
    if wanted is None:
        return Index(snapshot, searcher)
    chosen = _select_searcher(snapshot.structure, searcher, {})
    tuned = tuning.tune(
        snapshot.structure, chosen, problem.vectors, None, wanted, problem.k, context
    )
    return Index(snapshot, tuned.as_choice())
