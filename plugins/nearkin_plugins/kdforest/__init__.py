"""Randomised kd-trees, searched together best bin first (Muja and Lowe 2009).

Each tree cuts at the median of an axis drawn from the few of highest variance, so the trees part
different neighbours.
"""

import attrs
from attrs.validators import ge, le

import nearkin as nk

LAYOUT = "kdforest/1"
_SHARED = "nearkin_plugins.kernels.candidates"


@attrs.frozen
class KdForest:
    """Build several trees that cut on different axes.

    Parameters
    ----------
    trees
        More trees find more for the same checks. Each takes about 5 bytes a vector.
    leaf_size
        The most rows in a leaf.
    top_axes
        Each cut is on one of this many axes of the highest variance.
    """

    trees: int = attrs.field(default=16, validator=[ge(1), le(256)])
    leaf_size: int = attrs.field(default=32, validator=[ge(2), le(1 << 16)])
    top_axes: int = attrs.field(default=5, validator=[ge(1), le(1024)])


@attrs.frozen
class BestBinFirst:
    """Visit the leaves of all trees, nearest first, until the budget is spent.

    Parameters
    ----------
    checks
        The vectors to compare with each query; at least 2k are.
    """

    checks: int = attrs.field(default=2048, validator=ge(1))


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    """Offer the forest."""
    return [
        nk.Builder(
            "kdforest",
            f"{__name__}.forest:build",
            KdForest,
            summary="Randomised kd-trees, for approximate search in many dimensions.",
            accepts=f"{__name__}.forest:accepts",
            vectors=f"{_SHARED}:vectors",
            validate=f"{__name__}.forest:validate",
            layouts=(LAYOUT,),
        )
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    """Offer best-bin-first search."""
    return [
        nk.Searcher(
            "best-bin-first",
            f"{__name__}.forest:search",
            BestBinFirst,
            summary="Visits the nearest leaves of a kd-forest, under a budget.",
            suits=1,
            layouts=(LAYOUT,),
            settings=f"{_SHARED}:budgets",
        )
    ]
