"""Optical flow from patch matches.

Matches are found both ways from coarse to fine (Hu, Song and Li, CVPR 2016). Those that agree are
spread along the first frame's edges by a Gaussian filter, and the result is refined to a fraction
of a pixel by minimising a variational energy (Brox, Bruhn, Papenberg and Weickert, ECCV 2004).
"""

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Flow:
    """The options of ``flow``.

    Parameters
    ----------
    smoothness
        Over 1 suits noisy frames, and under 1 keeps finer detail in the motion.
    warps
        How often the refinement warps the second frame at each scale. 0 leaves the filled matches.
    """

    smoothness: float = attrs.field(default=1.0, validator=[ge(1e-3), le(1e3)])
    warps: int = attrs.field(default=2, validator=[ge(0), le(100)])


@nk.hookimpl
def nearkin_field_solvers() -> list[nk.Method]:
    """Offer the solver."""
    return [
        nk.Method(
            "flow",
            f"{__name__}.solver:solve",
            Flow,
            accepts=lambda problem: isinstance(problem, nk.FlowProblem),
            suits=1.0,
            summary="Optical flow: match patches, check, fill along edges and refine.",
        )
    ]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer ``flow`` to pipelines."""
    return [nk.Step("flow", "nearkin.kinds.motion:flow", summary="Find the optical flow.")]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin flow``."""
    summary = "Find the optical flow from one frame to the next."
    return [nk.Command("flow", f"{__name__}.command:flow", summary=summary)]
