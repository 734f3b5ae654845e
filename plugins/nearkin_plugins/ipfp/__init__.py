"""Integer projected fixed points (Leordeanu, Hebert and Sukthankar, NIPS 2009)."""

from typing import Annotated

import attrs
from attrs.validators import ge

import nearkin as nk


@attrs.frozen
class Ipfp:
    """Options of ``ipfp``.

    Parameters
    ----------
    iterations
        The most rounds to run.
    affinity
        How to multiply by the affinity matrix.
    """

    iterations: int = attrs.field(default=50, validator=ge(1))
    affinity: Annotated[nk.Choice, nk.Role("affinities")] = "auto"


@nk.hookimpl
def nearkin_graph_matchers() -> list[nk.Method]:
    """Offer the matcher."""
    return [
        nk.Method(
            "ipfp",
            "nearkin_plugins.ipfp.ascent:solve",
            Ipfp,
            summary="Climbs towards the assignment that the gradient favours.",
            accepts="nearkin_plugins.kernels.relaxations:accepts",
        )
    ]
