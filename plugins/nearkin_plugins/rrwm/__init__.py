"""Reweighted random walks for graph matching (Cho, Lee and Lee, ECCV 2010)."""

from typing import Annotated

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Rrwm:
    """Options of ``rrwm``.

    Parameters
    ----------
    alpha
        The walk's share of each step; the reweighted jump has the rest.
    beta
        How sharply the jump favours the leading candidates.
    iterations
        The most rounds to run.
    tolerance
        Stop once the scores are this near, relative to their length, to one of their last two
        values.
    sinkhorn_tolerance
        Stop balancing the jump once a pass changes it by less than this.
    affinity
        How to multiply by the affinity matrix.
    """

    alpha: float = attrs.field(default=0.2, validator=[ge(0), le(1)])
    beta: float = attrs.field(default=30.0, validator=[ge(0), le(60)])
    iterations: int = attrs.field(default=300, validator=ge(1))
    tolerance: float = attrs.field(default=1e-4, validator=ge(0))
    sinkhorn_tolerance: float = attrs.field(default=1e-3, validator=ge(0))
    affinity: Annotated[nk.Choice, nk.Role("affinities")] = "auto"


@nk.hookimpl
def nearkin_graph_matchers() -> list[nk.Method]:
    """Offer the matcher."""
    return [
        nk.Method(
            "rrwm",
            "nearkin_plugins.rrwm.walk:solve",
            Rrwm,
            summary="A random walk on the candidates, with jumps that favour one-to-one matches.",
            accepts="nearkin_plugins.kernels.relaxations:accepts",
        )
    ]
