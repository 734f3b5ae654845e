"""Subgraph matching as a Markov random field, as in Kumar and Torr (ECCV 2006)."""

from typing import Annotated

import attrs
from attrs.validators import ge, lt, optional

import nearkin as nk


@attrs.frozen
class Bp:
    """Options of ``bp``.

    Parameters
    ----------
    solver
        The MRF solver, such as lbp or gbp.
    iterations
        The most rounds of the solver. By default it stops by itself.
    cutoff
        Affinities under this share of the largest are raised to it, which makes the model a robust
        truncated one, with quicker messages. It applies where no affinity is a cost.
    """

    solver: Annotated[nk.Choice, nk.Role("mrf_solvers")] = "auto"
    iterations: int | None = attrs.field(default=None, validator=optional(ge(0)))
    cutoff: float = attrs.field(default=0.01, validator=[ge(0), lt(1)])


@nk.hookimpl
def nearkin_graph_matchers() -> list[nk.Method]:
    """Offer the matcher."""
    summary = "Subgraph matching as an MRF, on any installed MRF solver."
    return [nk.Method("bp", f"{__name__}.field:solve", Bp, summary=summary)]
