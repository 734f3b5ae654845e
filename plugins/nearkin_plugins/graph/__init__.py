"""A navigable graph, for answering one query at a time.

Vectors join in random order, each linked to near ones that lie in different directions (Malkov
and Yashunin 2020). They join in batches that see only the graph as it was before, so the threads
do not change the result. Copies of the graph from when it was small serve as its upper layers.
Floats are walked as bytes wherever that keeps neighbours apart, and the best are then checked
exactly.
"""

import attrs
from attrs.validators import ge, le

import nearkin as nk

LAYOUT = "graph/1"


@attrs.frozen
class Graph:
    """Link each vector to some of its neighbours.

    Parameters
    ----------
    degree
        The most links from one vector. Each takes 4 bytes.
    build_beam
        The neighbours considered for each vector's links. More builds a better graph, slowly.
    """

    degree: int = attrs.field(default=32, validator=[ge(4), le(256)])
    build_beam: int = attrs.field(default=96, validator=[ge(4), le(1024)])


@attrs.frozen
class BeamSearch:
    """Follow the links of the nearest vectors met so far, until none of them has any left.

    Parameters
    ----------
    beam
        How many of the nearest are kept; at least k are. More finds more, slowly.
    """

    beam: int = attrs.field(default=64, validator=ge(1))


def _suits(problem: "nk.IndexProblem") -> float:
    # Scans share their reading among a batch, and so catch up once it is large for the count.
    if problem.recall in (None, 1) or problem.batch_size is None:
        return 0
    return 3.5 if len(problem.vectors) >= 1000 * problem.batch_size else 0


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    """Offer the graph."""
    return [
        nk.Builder(
            "graph",
            f"{__name__}.build:build",
            Graph,
            summary="A graph of neighbours, the fastest for one query at a time.",
            accepts=f"{__name__}.build:accepts",
            suits=_suits,
            vectors=f"{__name__}.build:vectors",
            validate=f"{__name__}.build:validate",
            layouts=(LAYOUT,),
        )
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    """Offer beam search."""
    return [
        nk.Searcher(
            "beam",
            f"{__name__}.search:search",
            BeamSearch,
            summary="Walks a graph towards the query.",
            suits=1,
            layouts=(LAYOUT,),
            settings=f"{__name__}.search:settings",
        )
    ]
