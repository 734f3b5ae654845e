"""Voting search in plain NumPy. nearkin's page on index methods describes ``kdforest/1``."""

import numpy as np
from numpy.typing import NDArray

import nearkin as nk
from nearkin_forest_searcher import Voting


def _depth(forest: nk.Structure) -> int:
    return forest.arrays["axes"].shape[1].bit_length() - 1


def _as_compared(vectors: NDArray, metric: str) -> NDArray:
    wide = vectors.astype(np.float64)
    if metric == "cosine":
        wide /= np.maximum(np.linalg.norm(wide, axis=-1, keepdims=True), 1e-300)
    return wide


def _ballots(forest: nk.Structure, query: NDArray, level: int) -> NDArray:
    """Return the rows under the query's node at a level, for one tree after another."""
    axes, cuts, rows = (forest.arrays[name] for name in ("axes", "cuts", "rows"))
    trees = np.arange(len(axes))
    nodes = np.ones_like(trees)
    for _ in range(level):
        nodes = 2 * nodes + (query[axes[trees, nodes]] >= cuts[trees, nodes])
    cells = nodes - (1 << level)
    starts, stops = (cells * forest.count) >> level, ((cells + 1) * forest.count) >> level
    return np.concatenate([tree[start:stop] for tree, start, stop in zip(rows, starts, stops)])


def _distances(vectors: NDArray, query: NDArray, metric: str) -> NDArray:
    if metric == "cosine":
        return 1 - vectors @ query
    return np.linalg.norm(vectors - query, 1 if metric == "l1" else 2, axis=1)


def search(
    problem: nk.SearchProblem, options: Voting, context: nk.Context
) -> tuple[NDArray, NDArray]:
    """Return the distances and rows of the nearest among the rows elected."""
    forest, k = problem.structure, problem.k
    level = max(0, _depth(forest) - options.climb)
    distances = np.full((len(problem.queries), k), np.inf)
    rows = np.full(distances.shape, -1, np.int64)
    for number, query in enumerate(_as_compared(problem.queries, forest.metric)):
        context.check()
        ballots = _ballots(forest, query, level)
        if problem.allowed is not None:
            ballots = ballots[problem.allowed[ballots]]
        candidates, votes = np.unique(ballots, return_counts=True)
        needed = np.sort(votes)[-2 * k :].min(initial=options.votes)
        elected = candidates[votes >= needed]
        vectors = _as_compared(forest.arrays["vectors"][elected], forest.metric)
        measured = _distances(vectors, query, forest.metric)
        best = np.argsort(measured, kind="stable")[:k]
        best = best[measured[best] <= problem.max_distance]
        distances[number, : len(best)], rows[number, : len(best)] = measured[best], elected[best]
    return distances, rows


def settings(forest: nk.Structure, k: int) -> list[dict[str, int]]:
    """Return ever larger cells, for ``recall=`` to try in turn. The last holds every row."""
    return [{"climb": climb} for climb in range(_depth(forest) + 1)]
