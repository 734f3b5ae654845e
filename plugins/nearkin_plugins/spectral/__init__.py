"""Spectral matching (Leordeanu and Hebert, ICCV 2005)."""

from typing import Annotated

import attrs
from attrs.validators import ge

import nearkin as nk


@attrs.frozen
class Spectral:
    """Options of ``spectral``.

    Parameters
    ----------
    iterations
        The most rounds of power iteration.
    tolerance
        Stop once a round moves less than this share of the scores.
    affinity
        How to multiply by the affinity matrix.
    """

    iterations: int = attrs.field(default=100, validator=ge(1))
    tolerance: float = attrs.field(default=1e-5, validator=ge(0))
    affinity: Annotated[nk.Choice, nk.Role("affinities")] = "auto"


@nk.hookimpl
def nearkin_graph_matchers() -> list[nk.Method]:
    """Offer the matcher."""
    return [
        nk.Method(
            "spectral",
            "nearkin_plugins.spectral.power:solve",
            Spectral,
            summary="Rounds the leading eigenvector of the affinity matrix.",
            accepts="nearkin_plugins.kernels.relaxations:accepts",
        )
    ]
