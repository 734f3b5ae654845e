"""Makes the product symmetric where graphs are directed."""

from collections.abc import Callable

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel, Graph


def averaged(
    problem: nk.GraphProblem, direction: Callable[[Graph, Graph], Callable[[Array], Array]]
) -> nk.Affinity:
    """Return the mean of the products along the edges and, if that differs, against them."""
    assert isinstance(problem.pairwise, EdgeKernel)
    along, *against = (direction(a, b) for a, b in problem.pairwise.directions())
    return nk.Affinity(problem, (lambda x: (along(x) + against[0](x)) / 2) if against else along)
