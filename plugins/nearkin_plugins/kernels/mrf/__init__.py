"""What the MRF solvers share.

A :class:`~nearkin_plugins.kernels.mrf.network.Network` lays a model out for kernels, as a pairwise
graph in which each larger factor is one more node. ``network.pxd`` reads its costs, ``send.pxd``
computes one message in the fastest exact way that an edge's form allows, and ``passing`` sweeps
messages over the graph: LBP, TRW-S and the exact solver for trees differ only in the order of the
nodes and in how much of a belief each message carries. All of it works on costs, in float64.
"""

from typing import Literal

from nearkin.kinds.mrf import MRF, InferenceProblem


def takes_mrf(problem: InferenceProblem) -> Literal[True] | str:
    """Accept an MRF, and no other model."""
    return isinstance(problem.model, MRF) or "it takes only an MRF"


def mrf_of(problem: InferenceProblem) -> MRF:
    """Return the model of a problem that :func:`takes_mrf` has accepted."""
    assert isinstance(problem.model, MRF)
    return problem.model
