"""The one index class, and the function that builds it."""

import functools
import math
import os
import threading
from collections.abc import Mapping, Set
from types import NoneType
from typing import Annotated, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin import dispatch
from nearkin.arrays import Array, as_array, as_numbers
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError
from nearkin.io import mapped, saved
from nearkin.io.files import PathLike
from nearkin.kinds.index import persistence, search, tuning
from nearkin.kinds.index.part import Engine, Ids
from nearkin.kinds.index.snapshot import Recipe, Snapshot, build
from nearkin.kinds.index.structure import Neighbors, RadiusNeighbors, Structure
from nearkin.kinds.index.vectors import Metric, as_like, as_mapped_vectors, as_metric
from nearkin.method import resolve
from nearkin.options import convert
from nearkin.progress import Progress

BuilderChoice = Annotated[Choice, Role("index_builders")]
SearcherChoice = Annotated[Choice, Role("searchers")]

_PLAIN = frozenset((int, float, bool, str, NoneType))


def _as_k(k: int, name: str = "k") -> int:
    count: int = k if type(k) is int else convert(k, int, name)
    if count < 1:
        raise InputError(f"{name} is {k}; wanted 1 or more")
    return count


def _as_recall(recall: float) -> float:
    share: float = convert(recall, float, "recall")
    if not 0 < share <= 1:
        raise InputError(f"recall is {recall}; wanted over 0 and at most 1")
    return share


def _as_ids(ids: ArrayLike, name: str = "ids") -> Array:
    array = as_numbers(list(ids) if isinstance(ids, Set) else ids, name)
    if array.dtype == bool:
        raise InputError(f"{name} is a mask; wanted ids, such as index.ids[mask]")
    return as_array(np.atleast_1d(array), name, np.int64, ("n",))


def _as_new_ids(ids: ArrayLike | None, count: int) -> Array | None:
    if ids is None:
        return None
    array = as_array(_as_ids(ids), "ids", None, (count,)).copy()
    ordered = np.sort(array)
    if count and not 0 <= ordered[0] <= ordered[-1] <= persistence.MOST_ID:
        raise InputError(f"ids run from {ordered[0]} to {ordered[-1]}; wanted 0 to 2**63 - 2**40")
    if np.any(repeated := ordered[1:] == ordered[:-1]):
        raise InputError(f"ids has {ordered[1:][repeated][0]} more than once")
    return array


def _plain(kind: str, choice: Choice, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a choice in the form that can be saved."""
    name, keywords = dispatch.split(kind, choice, keywords)
    checked = dispatch.candidates(kind, name, keywords)[0].as_choice() if keywords else {}
    return {"method": name, **{key: checked[key] for key in keywords}}


class Index:
    """Vectors made searchable, by any method. Make one with :func:`build_index`.

    Any number of threads may search at once, even while another adds or removes.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._locks: dict[int, threading.Lock] = {}

    @property
    def _writing(self) -> threading.Lock:
        """One lock for each process, since a fork would copy it held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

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
        return self._snapshot.engine.searcher.as_choice()

    @property
    def structure(self) -> Structure:
        """What the builder made. Rows added lately may not be in it yet."""
        return self._snapshot.engine.structure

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
        return self._snapshot.live_ids()

    @property
    def nbytes(self) -> int:
        """The size of all that searching needs: what is saved, and what the searcher derives."""
        snapshot = self._snapshot
        size = sum(array.nbytes for array in persistence.flatten(snapshot)[0].values())
        derived = getattr(snapshot.engine.searcher.method, "derived_bytes", None)
        return size + (int(resolve(derived)(snapshot.engine.structure)) if derived else 0)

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
            Another searcher, or other settings, for this call. Settings not named stay as tuned.

        Returns
        -------
        Neighbors
            Always (n, k). A missing neighbour is index -1 at distance ``inf``.
        """
        context = Context.of(context, seed, threads, progress)
        limit = math.inf if max_distance is None else convert(max_distance, float, "max_distance")
        snapshot, k = self._snapshot, _as_k(k)
        engine = snapshot.engine
        if searcher is not None or options:
            engine = _other_engine(snapshot, searcher, options)
        array = _like(snapshot, queries, "queries")
        if allowed is None:
            return search.nearest(snapshot, engine, array, k, limit, context)
        return search.finder(snapshot, engine, _as_ids(allowed, "allowed"), context)(
            array, k, limit
        )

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
        snapshot, radius = self._snapshot, convert(radius, float, "radius")
        engine = _other_engine(snapshot, searcher, options)
        subset = None if allowed is None else _as_ids(allowed, "allowed")
        find = search.finder(snapshot, engine, subset, context)
        array = _like(snapshot, queries, "queries")
        return search.within_radius(find, array, radius, snapshot.count)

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
        array = _like(self._snapshot, vectors, "vectors")
        given = _as_new_ids(ids, len(array))
        with self._writing:
            first = self._snapshot.next_id
            if len(array):
                self._snapshot = self._snapshot.with_added(array, given, context)
        return np.arange(first, first + len(array)) if given is None else given.copy()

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
        vectors: ArrayLike | None = None,
        searcher: SearcherChoice | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
    ) -> "Index":
        """Return an index on the same structure, with the cheapest settings for a recall at k.

        Parameters
        ----------
        queries
            A sample of real queries, 1,000 or more if possible. By default, rows of the index.
        vectors
            Every vector that went into the index, in order, if it does not hold them itself.
        searcher
            Another searcher to tune.
        """
        context = Context.of(context, seed, threads, progress)
        snapshot, recall, k = self._snapshot, _as_recall(recall), _as_k(k)
        engine = _other_engine(snapshot, searcher, {})
        sample = None if queries is None else _like(snapshot, queries, "queries")
        if sample is not None and not len(sample):
            raise InputError("queries is empty; leave it out to tune on rows of the index")
        if not tuning.is_exact(snapshot.method, engine) and snapshot.parts[0].count:
            read, alive = _reader(snapshot, vectors), snapshot.parts[0].alive
            exam = tuning.Exam.of(read, engine.structure, alive, sample, k, context)
            engine, shortfall = tuning.tune(engine, exam, recall, context)
            if shortfall is not None:
                raise InputError(f"this {self.method!r} index {shortfall}")
        recipe = attrs.evolve(snapshot.recipe, recall=recall, k=k)
        if searcher is not None:
            choices = snapshot.builder.as_choice(), engine.searcher.as_choice()
            recipe = Recipe(*choices, recall, k, recipe.batch_size)
        return Index(attrs.evolve(snapshot, engine=engine, recipe=recipe))

    def save(self, path: PathLike) -> None:
        """Write the index to one file, for :func:`nearkin.load`."""
        persistence.save(self._snapshot, path)

    @classmethod
    def restore(cls, contents: saved.Saved) -> "Index":
        """Return the index that a saved file holds."""
        return _restored(contents.arrays, contents.metadata)

    def __copy__(self) -> "Index":
        """Return an index that shares all arrays with this one, but changes apart from it."""
        return Index(self._snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, persistence.flatten(self._snapshot)


def _like(snapshot: Snapshot, vectors: ArrayLike, name: str) -> Array:
    structure = snapshot.engine.structure
    return as_like(vectors, name, structure.metric, structure.dimension, snapshot.dtype)


def _other_engine(snapshot: Snapshot, choice: Choice | None, options: Mapping[str, Any]) -> Engine:
    """Return the engine with another searcher or other options. Plain ones are checked once."""
    types = tuple(map(type, options.values()))  # Or else 1, 1.0 and True would be one key.
    if not (_PLAIN.issuperset(types) and type(choice) in _PLAIN):
        return snapshot.engine.changed(choice, options)
    key, known = (choice, *options.items(), types), snapshot.other_engines
    if (engine := known.get(key)) is None:
        if len(known) > 256:
            known.clear()
        engine = known[key] = snapshot.engine.changed(choice, options)
    return engine


def _reader(snapshot: Snapshot, vectors: ArrayLike | None) -> tuning.Reader:
    """Return the function that gives rows of the structure's vectors."""
    structure, main = snapshot.engine.structure, snapshot.parts[0]
    if vectors is not None:
        array = as_mapped_vectors(vectors, "vectors", structure.metric)
        wanted = (sum(part.ids.count for part in snapshot.parts), structure.dimension)
        if array.shape != wanted:
            raise InputError(f"vectors has shape {array.shape}; wanted {wanted}")
        return functools.partial(mapped.take, array)

    def read(rows: Array) -> Array:
        found = snapshot.vectors(main, rows)
        if found is None:
            name = snapshot.builder.name
            raise InputError(f"this {name!r} index does not hold its vectors; pass vectors=")
        return found

    return read


def _restored(arrays: Mapping[str, Array], metadata: Mapping[str, Any]) -> Index:
    return Index(persistence.restore(arrays, metadata))


def build_index(
    vectors: ArrayLike,
    metric: Metric = "l2",
    *,
    method: BuilderChoice = "auto",
    ids: ArrayLike | None = None,
    recall: float | None = None,
    k: int = 10,
    batch_size: int | None = None,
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
        (n, dimension). The index does not change when this array does, unless it is a file mapped
        read-only: that may stay in use, uncopied.
    metric
        Euclidean distance, 1 - cos, the negated dot product, l1, or hamming on packed bits.
    ids
        The vectors' own distinct, non-negative integers; by default 0 to n - 1.
    recall, k
        The share of the true k nearest that searches should find.
    batch_size
        About how many queries each search will have, if few. It guides the choice of a method.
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
    array = as_mapped_vectors(vectors, "vectors", metric)
    given = _as_new_ids(ids, len(array))
    next_id = len(array) if given is None else int(given.max(initial=-1)) + 1
    numbering = Ids(len(array)) if given is None else Ids.of(given)
    choices = _plain("index_builders", method, options), _plain("searchers", searcher, {})
    batch = None if batch_size is None else _as_k(batch_size, "batch_size")
    recipe = Recipe(*choices, wanted, _as_k(k), batch)
    return Index(build(recipe, array, metric, numbering, next_id, context))
