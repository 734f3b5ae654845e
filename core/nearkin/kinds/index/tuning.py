"""Choosing a searcher's settings for a recall, on held-out queries."""

import numpy as np

from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.dispatch import Selection
from nearkin.errors import InputError
from nearkin.kinds.index.snapshot import exact_structure, run_searcher, search_exactly
from nearkin.kinds.index.structure import SearchProblem, Structure
from nearkin.method import Searcher, resolve

_QUERIES = 500


def tune(
    structure: Structure,
    searcher: Selection,
    vectors: Array,
    queries: Array | None,
    recall: float,
    k: int,
    context: Context,
) -> Selection:
    """Return ``searcher`` with its cheapest settings that reach ``recall`` with a margin."""
    method = searcher.method
    assert isinstance(method, Searcher)
    if method.settings is None or structure.count < 2:
        return searcher
    allowed = None
    if queries is None:
        rng = np.random.default_rng(context.seed)
        held = rng.choice(len(vectors), min(_QUERIES, len(vectors) // 2), replace=False)
        queries = vectors[held]
        allowed = np.ones(len(vectors), bool)
        allowed[held] = False
    k = min(k, structure.count // 2)
    flat = exact_structure(vectors, structure, context)
    _, truth = search_exactly(SearchProblem(flat, queries, k, allowed=allowed), context)
    problem = SearchProblem(structure, queries, k, allowed=allowed)
    reached = 0.0
    for setting in resolve(method.settings)(structure, k):
        trial = dispatch.select("searchers", searcher.as_choice(), problem, setting)
        _, rows = run_searcher(trial, problem, context)
        hits = (rows[:, :, None] == truth[:, None, :]).any(axis=2).mean(axis=1)
        reached = hits.mean()
        if reached - hits.std() / np.sqrt(len(hits)) >= recall:
            return trial
    raise InputError(f"{searcher.name!r} reaches a recall of {reached:.3f} here, not {recall}")
