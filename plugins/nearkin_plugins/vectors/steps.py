"""The methods of an index as functions. Steps share their inputs, so none changes its index."""

import copy
from typing import Any

from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.kinds.index.index import SearcherChoice


def search_index(
    index: nk.Index,
    queries: ArrayLike,
    k: int = 10,
    *,
    max_distance: float | None = None,
    allowed: ArrayLike | None = None,
    searcher: SearcherChoice | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> nk.Neighbors:
    """Find the k nearest vectors to each query, as :meth:`Index.search` does."""
    options |= {"allowed": allowed, "searcher": searcher, "context": context}
    return index.search(queries, k, max_distance=max_distance, **options)


def search_radius(
    index: nk.Index,
    queries: ArrayLike,
    radius: float,
    *,
    allowed: ArrayLike | None = None,
    searcher: SearcherChoice | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> nk.RadiusNeighbors:
    """Find every vector at ``radius`` or nearer, as :meth:`Index.search_radius` does."""
    options |= {"allowed": allowed, "searcher": searcher, "context": context}
    return index.search_radius(queries, radius, **options)


def tune_index(
    index: nk.Index,
    recall: float,
    k: int = 10,
    queries: ArrayLike | None = None,
    *,
    vectors: ArrayLike | None = None,
    searcher: SearcherChoice | None = None,
    context: nk.Context | None = None,
) -> nk.Index:
    """Return an index with the cheapest settings for a recall, as :meth:`Index.tune` does."""
    return index.tune(recall, k, queries, vectors=vectors, searcher=searcher, context=context)


def add_vectors(
    index: nk.Index,
    vectors: ArrayLike,
    ids: ArrayLike | None = None,
    *,
    context: nk.Context | None = None,
) -> nk.Index:
    """Return a copy of an index with more vectors."""
    grown = copy.copy(index)
    grown.add(vectors, ids, context=context)
    return grown


def remove_vectors(
    index: nk.Index, ids: ArrayLike, *, context: nk.Context | None = None
) -> nk.Index:
    """Return a copy of an index without the vectors that have these ids."""
    smaller = copy.copy(index)
    smaller.remove(ids, context=context)
    return smaller
