"""A run of an index's rows, with their ids and removals."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from nearkin import dispatch, registry
from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.dispatch import Selection
from nearkin.errors import PluginError
from nearkin.kinds.index.structure import IndexProblem, SearchProblem, Structure
from nearkin.kinds.index.vectors import Metric
from nearkin.method import Searcher


@attrs.frozen(eq=False, slots=False)
class Ids:
    """The ids of ``count`` rows: those in ``table``, or else ``first`` and the numbers after it."""

    count: int
    first: int = 0
    table: Array | None = None

    @classmethod
    def of(cls, ids: Array) -> "Ids":
        """Return these ids, with no table if they run in step."""
        if len(ids) and ids[-1] - ids[0] == len(ids) - 1 and np.all(ids[1:] > ids[:-1]):
            return cls(len(ids), int(ids[0]))
        return cls(len(ids), 0, ids if len(ids) else None)

    def at(self, rows: Array) -> Array:
        """Return the id of each row. Row -1 gives -1."""
        if self.table is None:
            return np.where(rows < 0, -1, rows + self.first) if self.first else rows
        ids = self.table[rows]
        ids[rows < 0] = -1
        return ids

    def then(self, later: "Ids") -> "Ids":
        """Return these ids followed by the later ones."""
        if self.table is later.table is None and later.first == self.first + self.count:
            return Ids(self.count + later.count, self.first)
        return Ids.of(np.concatenate([ids.at(np.arange(ids.count)) for ids in (self, later)]))

    @functools.cached_property
    def _sorted(self) -> tuple[Array, Array]:
        assert self.table is not None
        order = np.argsort(self.table, kind="stable")
        return self.table[order], order

    def rows_of(self, ids: Array) -> Array:
        """Return the last row that has each id, or -1. Any earlier one has been removed."""
        if self.table is None:
            inside = (ids >= self.first) & (ids < self.first + self.count)
            return np.where(inside, ids - self.first, -1)
        known, order = self._sorted
        at = known.searchsorted(ids, "right") - 1
        return np.where(known[at] == ids, order[at], -1)


@attrs.frozen(eq=False)
class Engine:
    """A structure, and the searcher that reads it."""

    structure: Structure
    searcher: Selection

    @classmethod
    def exact(cls, vectors: Array, metric: Metric, context: Context) -> "Engine":
        """Return whichever exact search suits these vectors."""
        problem = IndexProblem(np.ascontiguousarray(vectors), metric)
        builder = dispatch.select("index_builders", "auto", problem)
        structure = builder.run(problem, context, Structure)
        return cls(structure, select_searcher(structure, "auto"))

    def changed(self, choice: dispatch.Choice | None, options: Mapping[str, Any]) -> "Engine":
        """Return the structure with another searcher; or with this one, and some other options."""
        name, keywords = dispatch.split("searchers", "auto" if choice is None else choice, options)
        own = self.searcher.as_choice() if name in ("auto", self.searcher.name) else name
        return Engine(self.structure, select_searcher(self.structure, own, **keywords))

    def search(
        self,
        queries: Array,
        k: int,
        max_distance: float,
        allowed: Array | None,
        context: Context,
        hidden: Array | None = None,
    ) -> tuple[Array, Array]:
        """Run the searcher, with k held to the count, and check the shape of its answer."""
        count = self.structure.count
        shape = (len(queries), k if k < count else count)
        problem = SearchProblem(self.structure, queries, shape[1], max_distance, allowed, hidden)
        distances, rows = self.searcher.run(problem, context, tuple)
        if distances.shape != shape or rows.shape != shape:
            name = self.searcher.name
            raise PluginError(f"{name!r} returned shape {rows.shape}; it must give {shape}")
        return distances, rows


def select_searcher(
    structure: Structure, choice: dispatch.Choice, /, **keywords: object
) -> Selection:
    """Return the searcher that a choice stands for, with its options checked."""
    probe = SearchProblem(structure, np.zeros((1, structure.dimension), structure.dtype), 1)
    name, keywords = dispatch.split("searchers", choice, keywords)
    if name == "auto":
        # Whoever names a third party's builder needs no opt-in for the searcher that comes with it.
        plugins = registry.current()
        searchers: Sequence[Searcher] = list(plugins.entries("searchers").values())
        readers = [s for s in searchers if structure.layout in s.layouts]
        automatic = [s for s in readers if s.suits and plugins.is_automatic(s)]
        if len(automatic or readers[:1]) == 1:
            name = (automatic or readers)[0].name
    return dispatch.select("searchers", name, probe, keywords)


@attrs.frozen(eq=False, slots=False)
class Part:
    """Rows that came in a run.

    Attributes
    ----------
    vectors
        None where the index's structure stands for them.
    alive
        One bool a row; None while none is removed.
    """

    ids: Ids
    vectors: Array | None = None
    alive: Array | None = None
    cache: dict[str, Engine] = attrs.field(factory=dict)

    @functools.cached_property
    def count(self) -> int:
        """The number of rows not removed."""
        return self.ids.count if self.alive is None else int(np.count_nonzero(self.alive))

    @property
    def arrays(self) -> dict[str, Array]:
        """The arrays held, by name."""
        arrays = {"ids": self.ids.table, "vectors": self.vectors, "alive": self.alive}
        return {name: array for name, array in arrays.items() if array is not None}

    def engine(self, metric: Metric) -> Engine:
        """Return exact search over the vectors, made at first need."""
        assert self.vectors is not None
        if metric not in self.cache:
            self.cache[metric] = Engine.exact(self.vectors, metric, Context(threads=1))
        return self.cache[metric]

    def mask(self) -> Array:
        """Return a new array of one bool a row, set unless the row is removed."""
        return np.ones(self.ids.count, bool) if self.alive is None else self.alive.copy()

    def live_rows(self) -> Array:
        """Return the rows not removed."""
        return np.arange(self.ids.count) if self.alive is None else np.flatnonzero(self.alive)

    def rows_of(self, ids: Array) -> Array:
        """Return the live row of each id, or -1."""
        rows = self.ids.rows_of(ids)
        return rows if self.alive is None else np.where(self.alive[rows], rows, -1)

    def without(self, rows: Array) -> "Part":
        """Return this part with some rows removed."""
        if not len(rows):
            return self
        alive = self.mask()
        alive[rows] = False
        return attrs.evolve(self, alive=alive)

    def then(self, later: "Part") -> "Part":
        """Return this part followed by a later one."""
        vectors = alive = None
        if self.vectors is not None and later.vectors is not None:
            vectors = np.concatenate([self.vectors, later.vectors])
        if self.alive is not None or later.alive is not None:
            alive = np.concatenate([self.mask(), later.mask()])
        return Part(self.ids.then(later.ids), vectors, alive)
