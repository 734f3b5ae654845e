"""One unchanging state of an index: a structure, the rows added since, ids and removals."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.dispatch import Selection
from nearkin.errors import InputError, PluginError
from nearkin.kinds.index.structure import IndexProblem, SearchProblem, Structure
from nearkin.method import Builder, resolve

# Added rows wait, searched exactly, until there are this many and a sixteenth of the rest.
_FEWEST_TO_MERGE = 256
# Extending costs no training, so it need not wait for more than this.
_MOST_BEFORE_EXTENDING = 8192


def build_structure(builder: Selection, problem: IndexProblem, context: Context) -> Structure:
    """Run a builder, and cut any tie between its arrays and the caller's."""
    structure = builder.run(problem, context, Structure)
    shared = {
        name: array.copy()
        for name, array in structure.arrays.items()
        if np.may_share_memory(array, problem.vectors) and not _is_mapped_read_only(array)
    }
    return attrs.evolve(structure, arrays={**structure.arrays, **shared}) if shared else structure


def _is_mapped_read_only(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.mode == "r":
            return True
        array = array.base
    return False


def run_searcher(
    searcher: Selection, problem: SearchProblem, context: Context
) -> tuple[Array, Array]:
    """Run a searcher, and check the shape of its answer."""
    distances, rows = searcher.run(problem, context, tuple)
    wanted = (len(problem.queries), problem.k)
    if distances.shape != wanted or rows.shape != wanted:
        raise PluginError(f"{searcher.name!r} returned shape {rows.shape}; it must give {wanted}")
    return distances, rows


def exact_structure(vectors: Array, like: Structure, context: Context) -> Structure:
    """Return whichever exact structure suits these vectors."""
    problem = IndexProblem(vectors, like.metric)
    return dispatch.select("index_builders", "auto", problem).run(problem, context, Structure)


def search_exactly(problem: SearchProblem, context: Context) -> tuple[Array, Array]:
    """Answer from a structure that :func:`exact_structure` gave."""
    return run_searcher(dispatch.select("searchers", "auto", problem), problem, context)


@attrs.frozen(eq=False, slots=False)
class Snapshot:
    """Rows count through the structure and then through ``added``.

    Attributes
    ----------
    kept
        The structure's vectors, where its builder can neither give them back nor extend it.
    ids, alive
        One entry a row; None while ids are the rows themselves, and while none is removed.
    """

    builder: Selection
    structure: Structure
    next_id: int
    kept: Array | None = None
    added: Array | None = None
    ids: Array | None = None
    alive: Array | None = None

    @classmethod
    def build(
        cls, builder: Selection, problem: IndexProblem, context: Context, **rest: Any
    ) -> "Snapshot":
        """Return a snapshot of a newly built structure."""
        method: Any = builder.method
        kept = None if method.vectors or method.extend else problem.vectors.copy()
        return cls(builder, build_structure(builder, problem, context), kept=kept, **rest)

    @property
    def method(self) -> Builder:
        """The builder's description."""
        return self.builder.method  # type: ignore[return-value]

    @property
    def rows(self) -> int:
        """The number of rows, removed ones included."""
        return self.structure.count + (0 if self.added is None else len(self.added))

    @functools.cached_property
    def count(self) -> int:
        """The number of rows not removed."""
        return self.rows if self.alive is None else int(np.count_nonzero(self.alive))

    @property
    def own_arrays(self) -> Mapping[str, Array]:
        """The arrays held beside the structure's."""
        arrays = {"kept": self.kept, "added": self.added, "ids": self.ids, "alive": self.alive}
        return {name: array for name, array in arrays.items() if array is not None}

    @functools.cached_property
    def added_structure(self) -> Structure:
        """The added rows, ready for exact search."""
        assert self.added is not None
        return exact_structure(self.added, self.structure, Context(threads=1))

    @functools.cached_property
    def _by_id(self) -> tuple[Array, Array]:
        """The live ids in rising order, and their rows."""
        assert self.ids is not None
        rows = self.live_rows()
        rows = rows[np.argsort(self.ids[rows], kind="stable")]
        return self.ids[rows], rows

    def live_rows(self) -> Array:
        """Return the rows not removed."""
        return np.arange(self.rows) if self.alive is None else np.flatnonzero(self.alive)

    def rows_of(self, ids: Array) -> Array:
        """Return the live row of each id, or -1."""
        if not self.count:
            return np.full(len(ids), -1)
        if self.ids is not None:
            known, rows = self._by_id
            at = np.searchsorted(known, ids).clip(max=len(known) - 1)
            return np.where(known[at] == ids, rows[at], -1)
        found = (ids >= 0) & (ids < self.rows)
        if self.alive is not None:
            found &= self.alive[np.where(found, ids, 0)]
        return np.where(found, ids, -1)

    def vectors(self, rows: Array, /) -> Array | None:
        """Return the vectors of rising ``rows``, or None if the structure does not hold them."""
        structure = self.structure
        inside = rows[rows < structure.count]
        found: Array | None = None
        if self.kept is not None:
            found = self.kept[inside]
        elif not structure.count:
            found = np.empty((0, structure.dimension), structure.dtype)
        elif self.method.vectors is not None:
            found = resolve(self.method.vectors)(structure, inside)
        if found is None or self.added is None:
            return found
        return np.concatenate([found, self.added[rows[len(inside) :] - structure.count]])

    def with_added(self, vectors: Array, ids: Array | None, context: Context) -> "Snapshot":
        """Return a snapshot with more rows, which get new ids unless ``ids`` are given."""
        if ids is None:
            ids = np.arange(self.next_id, self.next_id + len(vectors))
        elif np.any(taken := self.rows_of(ids) >= 0):
            raise InputError(f"id {ids[taken][0]} is in the index already; remove it first")
        in_step = self.ids is None and np.array_equal(ids, self.rows + np.arange(len(ids)))
        earlier = None if in_step else np.arange(self.rows) if self.ids is None else self.ids
        grown = attrs.evolve(
            self,
            added=vectors.copy() if self.added is None else np.concatenate([self.added, vectors]),
            ids=None if earlier is None else np.concatenate([earlier, ids]),
            alive=None if self.alive is None else np.append(self.alive, np.ones(len(ids), bool)),
            next_id=max(self.next_id, int(ids.max(initial=-1)) + 1),
        )
        patience = self.structure.count // 16
        if self.method.extend is not None:
            patience = min(patience, _MOST_BEFORE_EXTENDING)
        waiting = grown.rows - self.structure.count
        return grown._merged(context) if waiting > max(patience, _FEWEST_TO_MERGE) else grown

    def _merged(self, context: Context) -> "Snapshot":
        assert self.added is not None
        structure = self.structure
        # A structure trained on far fewer or narrower vectors is better made again.
        outgrown = len(self.added) > structure.count or self.added.dtype != structure.dtype
        if self.method.extend is None or outgrown:
            rebuilt = self._rebuilt(context)
            if rebuilt is not None:
                return rebuilt
        assert self.method.extend is not None
        extended = resolve(self.method.extend)(structure, self.added, context)
        return attrs.evolve(self, structure=attrs.evolve(extended, count=self.rows), added=None)

    def _rebuilt(self, context: Context) -> "Snapshot | None":
        rows = self.live_rows()
        vectors = self.vectors(rows)
        if vectors is None:
            return None
        ids = self.ids[rows] if self.ids is not None else None if self.alive is None else rows
        problem = IndexProblem(vectors, self.structure.metric)
        return Snapshot.build(self.builder, problem, context, next_id=self.next_id, ids=ids)

    def with_removed(self, ids: Array, context: Context) -> "Snapshot":
        """Return a snapshot without the given ids, rebuilt once most of its rows are gone."""
        rows = self.rows_of(ids)
        if np.any(rows < 0):
            raise InputError(f"id {ids[rows < 0][0]} is not in the index")
        alive = np.ones(self.rows, bool) if self.alive is None else self.alive.copy()
        alive[rows] = False
        smaller = attrs.evolve(self, alive=alive)
        if smaller.rows - smaller.count > max(smaller.count, _FEWEST_TO_MERGE):
            return smaller._rebuilt(context) or smaller
        return smaller
