"""Stereo matching as an MRF, on any installed solver.

Each view gets a grid whose labels are disparities. The unary costs compare colour, slope and
census, smoothed within regions of one colour by a recursive filter. Where the two views' labels
disagree, a pixel is occluded, and takes the disparity of the background beside it. A median
weighted by colour then snaps the edges in depth to those in the photo.
"""

from typing import Annotated

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Stereo:
    """Disparities from an MRF over each view.

    Parameters
    ----------
    solver
        The MRF solver.
    iterations
        The most rounds that it may run.
    smoothness
        Multiplies the cost of a change in disparity.
    subpixel
        Whether disparities come in quarters of a pixel, or whole.
    """

    solver: Annotated[nk.Choice, nk.Role("mrf_solvers")] = "auto"
    iterations: int = attrs.field(default=3, validator=ge(1))
    smoothness: float = attrs.field(default=1.0, validator=[ge(0), le(1000)])
    subpixel: bool = True


@nk.hookimpl
def nearkin_field_solvers() -> list[nk.Method]:
    """Offer ``stereo``."""
    return [
        nk.Method(
            "stereo",
            f"{__name__}.solver:solve",
            Stereo,
            accepts=lambda problem: isinstance(problem, nk.StereoProblem) or "it takes only stereo",
            suits=1,
            summary="Disparities from an MRF, with occlusions marked and filled.",
        )
    ]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer ``nk.stereo``."""
    return [nk.Step("stereo", f"{__name__}.job:stereo", summary="Find a pair's disparities.")]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin stereo``."""
    summary = "Find the disparities of a rectified pair of photos."
    return [nk.Command("stereo", f"{__name__}.job:command", summary=summary)]
