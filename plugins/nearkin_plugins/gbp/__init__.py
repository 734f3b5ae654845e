"""Generalised belief propagation on triples and faces, after Kumar and Torr (ECCV 2006).

A region is a cycle of three or four sites. Its message to one of its edges is the min-plus product
of the tables on its other edges (``products.pxi``). Each edge keeps one table, its own costs plus
all such messages, and below the regions the sites pass messages over those tables as in LBP.
"""

from typing import Literal

import attrs
from attrs.validators import ge, lt

import nearkin as nk


@attrs.frozen
class GBP:
    """Labels or marginals, from messages between regions of three or four sites.

    Parameters
    ----------
    updates
        "dual" is block ascent on a lower bound, and gives labels only. "parent-to-child" is
        Yedidia, Freeman and Weiss's rule. "auto" takes the first unless marginals are wanted.
    regions
        Triples of sites, or fours in order round a cycle. By default the graph's triangles, or
        else its faces.
    damping
        The share of its old value that a parent-to-child message keeps.
    tolerance
        It has converged once no belief changes by more than this fraction in a round.
    messages
        "dense" tries every label in every minimum, and gives the same messages more slowly.
    split
        Whether a model whose unlisted pairs are forbidden is solved as many small ones, one for
        each label of a site that neighbours all others. For labels only.
    """

    updates: Literal["auto", "dual", "parent-to-child"] = "auto"
    regions: list[list[int]] | None = None
    damping: float = attrs.field(default=0.5, validator=[ge(0), lt(1)])
    tolerance: float = attrs.field(default=1e-6, validator=ge(0))
    messages: Literal["efficient", "dense"] = "efficient"
    split: bool = True


def _accepts(problem: "nk.InferenceProblem") -> bool | str:
    if not isinstance(problem.model, nk.MRF):
        return "it takes only an MRF"
    return not problem.model.factors or "it takes no factors beyond the edges"


@nk.hookimpl
def nearkin_mrf_solvers() -> list[nk.Method]:
    """Offer ``gbp``."""
    return [
        nk.Method(
            "gbp",
            "nearkin_plugins.gbp.solver:solve",
            GBP,
            accepts=_accepts,
            summary="Generalised belief propagation: better labels and marginals on tight loops.",
        )
    ]
