"""Two-view geometry by PoseLib's locally optimised RANSAC."""

from typing import Any

import attrs
from attrs.validators import ge, gt, lt, optional

import nearkin as nk

MODELS = ("homography", "fundamental", "essential")
_PIXELS: Any = optional([gt(0.0), lt(1e100)])


@attrs.frozen
class PoseLib:
    """Options of ``poselib``.

    Parameters
    ----------
    threshold
        The largest error of an inlier, in pixels. By default 3 for a homography, where it is the
        distance in the second image, and 1.5 for the others, where it is Sampson's distance.
    iterations
        The most samples to try.
    confidence
        Sampling stops once a better model is this unlikely to have been missed.
    """

    threshold: float | None = attrs.field(default=None, validator=_PIXELS)
    iterations: int = attrs.field(default=25_000, validator=ge(1))
    confidence: float = attrs.field(default=0.9999, validator=[gt(0), lt(1)])


def _accepts(problem: Any) -> bool | str:
    if problem.model not in MODELS:
        return f"it fits {', '.join(MODELS)}, not {problem.model!r}"
    if problem.points_a.shape[1] != 2:
        return "it needs 2-D points"
    return (
        problem.model != "essential" or problem.cameras is not None or "'essential' needs cameras="
    )


@nk.hookimpl
def nearkin_verifiers() -> list[nk.Method]:
    """Offer ``poselib``."""
    summary = "A homography, or a fundamental or essential matrix."
    run = f"{__name__}.verifier:verify"
    return [nk.Method("poselib", run, PoseLib, summary=summary, accepts=_accepts, suits=1)]
