"""One unchanging state of an index, and how adding and removing lead to the next.

The first part holds the rows of the structure. Added rows wait in further parts, searched exactly,
each several times smaller than the one before, so that a row is copied only a few times. Once
they amount to a share of the whole, the structure is extended or built again.
"""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from nearkin import dispatch
from nearkin.arrays import Array, as_array
from nearkin.context import Context
from nearkin.dispatch import Selection
from nearkin.errors import InputError
from nearkin.io import mapped
from nearkin.kinds.index import tuning
from nearkin.kinds.index.part import Engine, Ids, Part, select_searcher
from nearkin.kinds.index.structure import IndexProblem, Structure
from nearkin.kinds.index.vectors import Metric
from nearkin.method import Builder, resolve

_FEWEST_TO_MERGE = 256
_PART_RATIO = 8
# Codes learnt from few rows would serve later ones badly, so a small index keeps its vectors to
# learn again: under these counts, as first built and once it has been growing.
_FEWEST_TO_FORGET = 1 << 10
_FEWEST_TO_FORGET_GROWN = 1 << 16


@attrs.frozen
class Recipe:
    """What the user asked for, kept for when the index is built again."""

    method: Mapping[str, Any]
    searcher: Mapping[str, Any]
    recall: float | None
    k: int
    batch_size: int | None = None


@attrs.frozen(eq=False, slots=False)
class Snapshot:
    """A structure with its searcher, and all the rows of the index.

    Attributes
    ----------
    next_id
        Above every id that was ever in the index.
    trained_on
        The structure's count when it was last built, rather than extended.
    """

    recipe: Recipe
    builder: Selection
    engine: Engine
    parts: tuple[Part, ...]
    next_id: int
    trained_on: int

    @property
    def method(self) -> Builder:
        """The builder's description."""
        assert isinstance(self.builder.method, Builder)
        return self.builder.method

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """That of the structure's vectors."""
        return np.dtype(self.engine.structure.dtype)

    @functools.cached_property
    def count(self) -> int:
        """The number of rows not removed."""
        return sum(part.count for part in self.parts)

    @functools.cached_property
    def other_engines(self) -> dict[object, Engine]:
        """Those that searches have asked for, by their arguments."""
        return {}

    def live_ids(self) -> Array:
        """Return the ids not removed, oldest first."""
        return np.concatenate([part.ids.at(part.live_rows()) for part in self.parts])

    def vectors(self, part: Part, rows: Array) -> Array | None:
        """Return the vectors at some rows of a part, or None if the index does not hold them."""
        structure = self.engine.structure
        if part.vectors is not None:
            return part.vectors[rows]
        if not part.ids.count:
            return np.empty((0, structure.dimension), structure.dtype)
        if self.method.vectors is None:
            return None
        found: Array | None = resolve(self.method.vectors)(structure, rows)
        return found

    def with_added(self, vectors: Array, ids: Array | None, context: Context) -> "Snapshot":
        """Return a snapshot with more rows, which get new ids unless ``ids`` are given."""
        if ids is None:
            new, next_id = Ids(len(vectors), self.next_id), self.next_id + len(vectors)
        else:
            new, next_id = Ids.of(ids), max(self.next_id, int(ids.max()) + 1)
            for part in self.parts if ids.min() < self.next_id else ():
                if (taken := part.rows_of(ids) >= 0).any():
                    raise InputError(f"id {ids[taken][0]} is in the index already; remove it first")
        main, *waiting = self.parts
        patience = max(main.ids.count // (64 if self.method.extend else 16), _FEWEST_TO_MERGE)
        passing = len(vectors) > patience and mapped.is_mapped(vectors)
        last = Part(new, vectors if passing else vectors.copy())
        while waiting and waiting[-1].ids.count < max(_PART_RATIO * last.ids.count, 128):
            last = waiting.pop().then(last)
        waiting.append(last)
        grown = attrs.evolve(self, parts=(main, *waiting), next_id=next_id)
        if sum(part.ids.count for part in waiting) <= patience:
            return grown
        return grown._merged(context)

    def _merged(self, context: Context) -> "Snapshot":
        main, structure = self.parts[0], self.engine.structure
        added = functools.reduce(Part.then, self.parts[1:])
        assert added.vectors is not None
        whole = main.then(added)
        # A structure trained on far fewer or narrower vectors is better made again.
        outgrown = whole.ids.count > 2 * self.trained_on or added.vectors.dtype != self.dtype
        if (self.method.extend is None or outgrown) and (rebuilt := self._rebuilt(context)):
            return rebuilt
        assert self.method.extend is not None  # Or else the index would hold the vectors.
        extended = resolve(self.method.extend)(structure, added.vectors, context)
        engine = Engine(attrs.evolve(extended, count=whole.ids.count), self.engine.searcher)
        grown = attrs.evolve(self, engine=engine, parts=(whole,))
        recall, k = self.recipe.recall, self.recipe.k
        if recall and tuning.loses_rows(engine, added.vectors, recall, k, context):
            return self._rebuilt(context) or grown
        return grown

    def _rebuilt(self, context: Context) -> "Snapshot | None":
        """Return a snapshot built from the live rows, or None if the index does not hold them."""
        pieces = []
        for part in self.parts:
            if (piece := self.vectors(part, part.live_rows())) is None:
                return None
            pieces.append(piece)
        vectors, metric = np.concatenate(pieces), self.engine.structure.metric
        ids = Ids.of(self.live_ids())
        return build(self.recipe, vectors, metric, ids, self.next_id, context, again=True)

    def with_removed(self, ids: Array, context: Context) -> "Snapshot":
        """Return a snapshot without the given ids, rebuilt once most of its rows are gone."""
        places = [part.rows_of(ids) for part in self.parts]
        missing = functools.reduce(np.maximum, places) < 0
        if missing.any():
            raise InputError(f"id {ids[missing][0]} is not in the index")
        parts = tuple(part.without(rows[rows >= 0]) for part, rows in zip(self.parts, places))
        smaller = attrs.evolve(self, parts=parts)
        removed = sum(part.ids.count for part in parts) - smaller.count
        if removed > max(smaller.count, _FEWEST_TO_MERGE):
            with contextlib.suppress(InputError):  # The builder may decline so few rows.
                return smaller._rebuilt(context) or smaller
        return smaller


def _run_builder(builder: Selection, problem: IndexProblem, context: Context) -> Structure:
    """Run a builder, and cut any tie between its arrays and memory that the caller may change."""
    method = builder.method
    assert isinstance(method, Builder)
    if not (problem.vectors.flags.c_contiguous or method.streams):
        packed = problem.replace(vectors=as_array(problem.vectors, "vectors"))
        return builder.run(packed, context, Structure)
    structure = builder.run(problem, context, Structure)
    shared = {
        name: array.copy()
        for name, array in structure.arrays.items()
        if np.may_share_memory(array, problem.vectors) and not mapped.is_mapped(array)
    }
    return attrs.evolve(structure, arrays={**structure.arrays, **shared}) if shared else structure


def build(
    recipe: Recipe,
    vectors: Array,
    metric: Metric,
    ids: Ids,
    next_id: int,
    context: Context,
    again: bool = False,
) -> Snapshot:
    """Return a snapshot by the most suitable builder that reaches the recipe's recall.

    If none does, that is an error; but when building ``again``, the last one does its best.
    """
    problem = IndexProblem(vectors, metric, recipe.recall, recipe.k, recipe.batch_size)
    builders = dispatch.rank("index_builders", recipe.method, problem)
    if recipe.recall == 1:  # No sample can show that nothing is ever missed.
        builders = [b for b in builders if getattr(b.method, "exact", False)] or builders
    exam = None
    for builder in builders:
        method = builder.method
        assert isinstance(method, Builder)
        structure = _run_builder(builder, problem, context)
        engine = Engine(structure, select_searcher(structure, recipe.searcher))
        if recipe.recall is None or tuning.is_exact(method, engine):
            break
        read = functools.partial(mapped.take, vectors)
        exam = exam or tuning.Exam.of(read, structure, None, None, recipe.k, context)
        engine, shortfall = tuning.tune(engine, exam, recipe.recall, context)
        if shortfall is None:
            break
        if builder is builders[-1] and not again:
            raise InputError(f"{builder.name!r} {shortfall}")
    snapshot = Snapshot(recipe, builder, engine, (Part(ids),), next_id, len(vectors))
    small = len(vectors) < (_FEWEST_TO_FORGET_GROWN if again else _FEWEST_TO_FORGET)
    needed = small or snapshot.method.extend is None
    if not needed or snapshot.vectors(snapshot.parts[0], np.zeros(1, np.int64)) is not None:
        return snapshot
    kept = vectors if mapped.is_mapped(vectors) else vectors.copy()
    return attrs.evolve(snapshot, parts=(Part(ids, kept),))
