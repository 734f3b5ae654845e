"""Choosing a searcher's settings for a recall, on queries whose true neighbours are known.

Rows of the index make queries that are too easy: each is in the index, and often its near-copies
are too, such as one corner in other photos of the same object. So a row that serves as a query is
hidden, with its nearest few and any others that are far nearer than the rest. Searchers spend more
when rows are disallowed, so the queries go in folds, each of which hides only a small share.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.index.part import Engine, select_searcher
from nearkin.kinds.index.structure import Structure, merge_neighbors
from nearkin.kinds.index.vectors import Metric, as_like
from nearkin.method import Builder, Searcher, resolve

_QUERIES = 1000
_MOST_GIVEN_QUERIES = 2000
_MOST_ANSWERS = 1 << 22
# So many neighbours of a row are disallowed. Fewer are hidden, since that holes a graph.
_BARRED_NEIGHBORS = 2
_HIDDEN_NEIGHBORS = 1
# A near-copy is under this share of the distance to the last of so many neighbours.
_COPY_SHARE = 0.4
_MOST_COPIES = 40
_HIDDEN_SHARE = 0.01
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


def _near_copies(distances: Array, metric: Metric) -> Array:
    """Return which of the neighbours of some rows to hide. Each row is among its own."""
    hidden = np.broadcast_to(np.arange(distances.shape[1]) <= _HIDDEN_NEIGHBORS, distances.shape)
    if metric == "dot":
        return hidden
    usual = distances[:, :_MOST_COPIES][:, -1:]
    share = _COPY_SHARE**2 if metric == "cosine" else _COPY_SHARE  # 1 - cos grows as a square.
    return np.asarray(hidden | ((distances < share * usual) & np.isfinite(usual)))


def _squared_lengths(vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))


def _are_own_nearest(queries: Array, distances: Array) -> bool:
    """Return whether, by dot product, nearly every row is about its own best match.

    If not, the first neighbours are long vectors that later queries will want too, not copies.
    """
    return bool(np.mean(-distances[:, 0] / 1.02 <= _squared_lengths(queries)) > 0.9)


class _Fold(NamedTuple):
    """A run of the queries, and the rows that their searches may return or must not see."""

    start: int
    stop: int
    allowed: Array | None
    hidden: Array | None = None


@attrs.frozen(eq=False)
class Exam:
    """Queries with their true distances and rows."""

    queries: Array
    distances: Array
    rows: Array
    folds: list[_Fold]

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
        most = max(1, _MOST_ANSWERS // max(1, min(k, count)))
        if queries is not None:
            queries = queries[rng.permutation(len(queries))[: min(_MOST_GIVEN_QUERIES, most)]]
            truth = _true_neighbors(read, like, alive, queries, min(k, count), context)
            return cls(queries, *truth, [_Fold(0, len(queries), alive)])
        k = max(1, min(k, count // 2))
        own = rng.choice(count, min(_QUERIES, count // 4, most), replace=False)
        own = own if alive is None else np.flatnonzero(alive)[own]
        if count <= _MOST_COPIES:
            return cls(own[:0], np.empty((0, k)), np.empty((0, k), np.int64), [])
        queries = read(np.sort(own))[np.argsort(np.argsort(own))]
        queries = as_like(queries, "vectors", like.metric, like.dimension, like.dtype)
        depth = _MOST_COPIES + k + k // 8  # Other queries hide some rows too.
        distances, rows = _true_neighbors(read, like, alive, queries, depth, context)
        copies, usable = _near_copies(distances, like.metric), rows >= 0
        barred = _BARRED_NEIGHBORS + 1
        if like.metric == "dot" and not _are_own_nearest(queries, distances):
            copies, barred = np.zeros_like(copies), 0
        left_out = np.maximum(copies.sum(axis=1), _BARRED_NEIGHBORS + 1)
        numbers = left_out.cumsum() // max(_HIDDEN_SHARE * count, _MOST_COPIES)
        masks = []
        for number in np.unique(numbers):
            fold = numbers == number
            hidden = np.zeros(like.count, bool)
            hidden[own[fold]] = hidden[rows[fold][copies[fold]]] = True
            allowed = ~hidden if alive is None else alive & ~hidden
            allowed[rows[fold, :barred]] = False
            usable[fold] &= allowed[rows[fold]]
            masks.append((allowed, hidden))
        enough = usable.sum(axis=1) >= k
        # A row with a crowd of exact copies, or of zeros, scores in full whatever is found.
        telling = enough & (distances[:, 0] != distances[:, -1])
        enough = telling if telling.sum() >= _STAGES[1] else enough
        stops = numbers[enough].searchsorted(np.unique(numbers), "right").tolist()
        first = np.argsort(~usable, axis=1, kind="stable")[:, :k]
        distances, rows = (np.take_along_axis(a, first, 1)[enough] for a in (distances, rows))
        folds = [_Fold(*run, *pair) for run, pair in zip(itertools.pairwise([0, *stops]), masks)]
        return cls(queries[enough], distances, rows, folds)

    def answers(self, engine: Engine, part: slice, context: Context) -> tuple[Array, Array]:
        """Return what an engine finds for some of the queries."""
        first, last, _ = part.indices(len(self.queries))
        k, found = self.rows.shape[1], []
        for start, stop, allowed, hidden in self.folds:
            if len(queries := self.queries[max(start, first) : min(stop, last)]):
                found.append(engine.search(queries, k, math.inf, allowed, context, hidden))
        if len(found) == 1:
            return found[0]
        distances, rows = map(np.concatenate, zip(*found))
        return distances, rows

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


def loses_rows(engine: Engine, last: Array, recall: float, k: int, context: Context) -> bool:
    """Return whether many of a structure's ``last`` rows cannot be found even by their own vectors.

    That is far cheaper than an exam, and shows where codes learnt from other rows do not fit them.
    """
    like = engine.structure
    chosen = np.arange(0, len(last), max(1, len(last) // _STAGES[1]))
    queries = as_like(last[chosen], "vectors", like.metric, like.dimension, like.dtype)
    distances, rows = engine.search(queries, max(k, 2), math.inf, None, context)
    found = (rows == (like.count - len(last) + chosen)[:, None]).any(axis=1)
    found |= distances[:, 0] == distances[:, -1]  # Its copies may crowd a row out.
    if like.metric == "dot":  # So may longer vectors.
        found |= -distances[:, 0] >= _squared_lengths(queries)
    return bool(found.mean() + _margin(found) < recall)
