"""Choosing a searcher's settings for a recall, on queries whose true neighbours are known.

Rows of the index make queries that are too easy: each is in the index, and often its near-copies
are too, such as one corner in other photos of the same object. So a row that serves as a query is
hidden, and its nearest few with it.
"""

import math
from collections.abc import Callable

import attrs
import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.index.part import Engine, select_searcher
from nearkin.kinds.index.structure import Structure, merge_neighbors
from nearkin.kinds.index.vectors import as_like
from nearkin.method import Builder, Searcher, resolve

_QUERIES = 1000
_MOST_GIVEN_QUERIES = 2000
_HIDDEN_NEIGHBORS = 3
_BLOCK_BYTES = 1 << 25
#: Recall on other queries should be no further than this under the one asked for.
TOLERANCE = 0.01
#: A setting is dropped after this many queries if it is clearly too weak.
_STAGES = (48, 144, 400)
_STANDARD_ERRORS = 3

#: From rising rows to their vectors.
Reader = Callable[[Array], Array]


def _true_neighbors(
    read: Reader, like: Structure, alive: Array | None, queries: Array, k: int, context: Context
) -> tuple[Array, Array]:
    """Return exact answers, from one block of rows at a time."""
    size = max(1, _BLOCK_BYTES // (like.dimension * np.dtype(like.dtype).itemsize))
    best: list[tuple[Array, Array]] = []
    for start in range(0, like.count, size):
        block = read(np.arange(start, min(start + size, like.count)))
        mask = None if alive is None else alive[start : start + size]
        given = as_like(queries, "queries", like.metric, like.dimension, block.dtype)
        engine = Engine.exact(block, like.metric, context)
        distances, rows = engine.search(given, k, math.inf, mask, context)
        answer = distances, np.where(rows < 0, -1, rows + start)
        best = [merge_neighbors([*best, answer], len(queries), k)]
    return merge_neighbors(best, len(queries), k)


@attrs.frozen(eq=False)
class Exam:
    """Queries with their true distances and rows, and the rows that searches may return."""

    queries: Array
    distances: Array
    rows: Array
    allowed: Array | None
    own_rows: Array | None

    @classmethod
    def of(
        cls,
        read: Reader,
        like: Structure,
        alive: Array | None,
        queries: Array | None,
        k: int,
        context: Context,
    ) -> "Exam":
        """Return an exam on the given queries, or else on a sample of the rows."""
        rng = np.random.default_rng(context.seed)
        count = like.count if alive is None else int(np.count_nonzero(alive))
        if queries is not None:
            queries = queries[rng.permutation(len(queries))[:_MOST_GIVEN_QUERIES]]
            k = max(1, min(k, count))
            return cls(
                queries, *_true_neighbors(read, like, alive, queries, k, context), alive, None
            )
        k = max(1, min(k, count // 2))
        own = rng.choice(count, min(_QUERIES, count // 16), replace=False)
        own = own if alive is None else np.flatnonzero(alive)[own]
        if not len(own):
            return cls(own, np.empty((0, k)), np.empty((0, k), np.int64), alive, own)
        queries = read(np.sort(own))[np.argsort(np.argsort(own))]
        queries = as_like(queries, "vectors", like.metric, like.dimension, like.dtype)
        depth = k + k // 2 + 2 * _HIDDEN_NEIGHBORS + 4  # Other queries hide some rows too.
        distances, rows = _true_neighbors(read, like, alive, queries, depth, context)
        allowed = np.ones(like.count, bool) if alive is None else alive.copy()
        allowed[own] = allowed[rows[:, : _HIDDEN_NEIGHBORS + 1]] = False
        usable = allowed[rows] & (rows >= 0)
        enough = usable.sum(axis=1) >= k
        first = np.argsort(~usable, axis=1, kind="stable")[:, :k]
        distances, rows = (np.take_along_axis(a, first, 1)[enough] for a in (distances, rows))
        return cls(queries[enough], distances, rows, allowed, own[enough])

    def answers(self, engine: Engine, part: slice, context: Context) -> tuple[Array, Array]:
        """Return what an engine finds for some of the queries."""
        own = None if self.own_rows is None else self.own_rows[part]
        k = self.rows.shape[1]
        return engine.search(self.queries[part], k, math.inf, self.allowed, context, own)

    def scores(self, distances: Array, rows: Array, part: slice) -> Array:
        """Return the recall of each answer. A tie with the last true neighbour counts."""
        truth, last = self.rows[part], self.distances[part, -1:]
        spread = np.arange(len(rows))[:, None] * (max(rows.max(), truth.max()) + 2)
        hits = np.isin(rows + spread, truth + spread, kind="sort")
        return np.asarray((hits | np.isclose(distances, last, 1e-6, 0)).mean(axis=1))


def is_exact(builder: Builder, engine: Engine) -> bool:
    """Return whether searches are sure to find the true neighbours."""
    return builder.exact and engine.searcher == select_searcher(engine.structure, "auto")


def ladder(engine: Engine, k: int) -> list[Engine]:
    """Return the engine at each of its searcher's settings, in rising cost."""
    method, structure = engine.searcher.method, engine.structure
    assert isinstance(method, Searcher)
    if method.settings is None or not structure.count:
        return [engine]
    settings = resolve(method.settings)(structure, k)
    return [engine.changed(None, setting) for setting in settings] or [engine]


def _margin(scores: Array, unseen_failures: int = 1) -> float:
    """Return how far the mean may be off. A few queries cannot rule out rare, total failures."""
    variance = scores.var() + unseen_failures / len(scores)
    return _STANDARD_ERRORS * math.sqrt(variance / len(scores))


def _reaches(scores: Array, recall: float, margin: float) -> bool:
    return bool(scores.mean() >= max(recall, recall - TOLERANCE + margin))


def _passes(engine: Engine, exam: Exam, recall: float, context: Context) -> bool:
    scores, total = np.empty(0), len(exam.queries)
    for stop in [*(stage for stage in _STAGES if stage < total), total]:
        part = slice(len(scores), stop)
        scores = np.append(scores, exam.scores(*exam.answers(engine, part, context), part))
        if scores.mean() + _margin(scores, 0) < recall:
            return False
    return _reaches(scores, recall, _margin(scores))


def tune(engine: Engine, exam: Exam, recall: float, context: Context) -> tuple[Engine, str | None]:
    """Return the cheapest settings that reach ``recall``; or the costliest, and what they lack."""
    *cheaper, costliest = ladder(engine, exam.rows.shape[1])
    if not len(exam.queries):
        return costliest, None
    quiet = Context.of(context, progress=False)
    for trial in cheaper if recall < 1 else ():  # No sample shows that nothing is ever missed.
        if _passes(trial, exam, recall, quiet):
            return trial, None
    scores = exam.scores(*exam.answers(costliest, slice(None), quiet), slice(None))
    margin = _margin(scores, 0)
    if _reaches(scores, recall, margin):
        return costliest, None
    return costliest, (
        f"reaches a recall of {scores.mean():.3f} ± {margin:.3f} on these vectors, not {recall:g}"
    )
