"""Lets a graph matcher give up a product that would run far past its time limit.

One product for complete graphs of 2,000 nodes takes seconds, so looking at the clock between rounds
is not enough.
"""

import time

import nearkin as nk
from nearkin.kinds.graphs import EdgeKernel

_GRACE = 0.1  # seconds
#: With fewer pairs of edges a product is quick, and well worth finishing.
_FEWEST_PAIRS = 1e8


class OverdueError(Exception):
    """A product was given up."""


def overdue(context: nk.Context) -> bool:
    """Return whether the time limit is well past."""
    return time.monotonic() > context.deadline + _GRACE


class _Impatient(nk.Context):
    """A copy of a context that, once armed, raises at its first check when overdue."""

    def __init__(self, context: nk.Context) -> None:
        vars(self).update(vars(context))
        self.armed = False

    def check(self) -> None:
        super().check()
        if self.armed and overdue(self):
            raise OverdueError


def hurried_affinity(
    problem: nk.GraphProblem, method: nk.Choice, context: nk.Context
) -> nk.Affinity:
    """Return the problem's affinity, whose long products raise :class:`OverdueError` if late."""
    kernel, impatient = problem.pairwise, _Impatient(context)
    affinity = problem.affinity(impatient, method)
    if isinstance(kernel, EdgeKernel):
        impatient.armed = len(kernel.a.ends) * len(kernel.b.ends) > _FEWEST_PAIRS
    return affinity
