"""Loopy belief propagation, with the efficient messages of Kumar and Torr (ECCV 2006)."""

from typing import Literal

import attrs
from attrs.validators import ge, lt, optional

import nearkin as nk


@attrs.frozen
class LBP:
    """Min-sum, or sum-product where marginals are wanted.

    Parameters
    ----------
    damping
        The share of its old value that a message keeps. At 0, half as many are stored. By default
        0 on bipartite graphs, and 0.5 on others.
    tolerance
        It has converged once no belief changes by more than this fraction in a round.
    levels
        The grids of a coarse-to-fine start, the model's own included. By default, all that fit
        for min-sum, and 1 for sum-product.
    messages
        "dense" ignores the structure of the costs, and gives the same messages more slowly.
    decode
        "best" labels the sites one after another in each round, and keeps the lowest energy.
        "beliefs" gives each site its own best label after the last round.
    """

    damping: float | None = attrs.field(default=None, validator=optional([ge(0), lt(1)]))
    tolerance: float = attrs.field(default=1e-6, validator=ge(0))
    levels: int | None = attrs.field(default=None, validator=optional(ge(1)))
    messages: Literal["efficient", "dense"] = "efficient"
    decode: Literal["best", "beliefs"] = "best"


@nk.hookimpl
def nearkin_mrf_solvers() -> list[nk.Method]:
    """Offer ``lbp``."""
    return [
        nk.Method(
            "lbp",
            "nearkin_plugins.lbp.solver:solve",
            LBP,
            accepts="nearkin_plugins.kernels.mrf:takes_mrf",
            suits=1,
            summary="Loopy belief propagation: labels and marginals on any graph.",
        )
    ]
