"""faiss's inverted files, as a builder and a searcher.

nearkin adds ids, removal, saving, radius search and tuning to a recall. This module stays light:
faiss is imported on first use.
"""

import attrs
from attrs.validators import ge, optional

import nearkin as nk

NEARKIN_API_VERSION = 1
LAYOUT = "faiss-ivf/1"


@attrs.frozen
class FaissLists:
    """Options of the builder.

    Parameters
    ----------
    lists
        By default, the square root of the count.
    codes
        How faiss stores a vector, as its index factory spells it: ``Flat``, ``SQ8``, ``PQ16``.
    """

    lists: int | None = attrs.field(default=None, validator=optional(ge(1)))
    codes: str = "Flat"


@attrs.frozen
class FaissProbes:
    """Options of the searcher.

    Parameters
    ----------
    probes
        The lists to scan for each query.
    """

    probes: int = attrs.field(default=8, validator=ge(1))


def _accepts(problem: "nk.IndexProblem") -> bool | str:
    return problem.metric in ("l2", "cosine", "dot") or "it takes l2, cosine and dot"


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    return [
        nk.Builder(
            "faiss",
            run="nearkin_faiss.lists:build",
            options=FaissLists,
            summary="An inverted file built by faiss.",
            accepts=_accepts,
            extend="nearkin_faiss.lists:extend",
            validate="nearkin_faiss.lists:validate",
            layouts=(LAYOUT,),
        )
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    return [
        nk.Searcher(
            "faiss",
            run="nearkin_faiss.lists:search",
            options=FaissProbes,
            summary="Has faiss scan the nearest lists.",
            layouts=(LAYOUT,),
            settings="nearkin_faiss.lists:settings",
        )
    ]
