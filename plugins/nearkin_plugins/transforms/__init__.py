"""Verifiers for maps from points to points: rigid, similarity, affine, and locally affine."""

from typing import Any

import attrs
from attrs.validators import ge, gt, le, lt, optional

import nearkin as nk

MODELS = ("rigid", "similarity", "affine")  # in the order that _maps.pxi numbers them

_THRESHOLD: Any = optional([gt(0), lt(1e100)])


@attrs.frozen
class Transform:
    """Options of ``transform``.

    Parameters
    ----------
    threshold
        The largest distance, in the second set, between an inlier and where the model puts it. By
        default 3% of that set's radius, but in 2-D no more than 3, which suits pixels.
    iterations
        The most samples to try.
    confidence
        Sampling stops once a better model is this unlikely to have been missed.
    """

    threshold: float | None = attrs.field(default=None, validator=_THRESHOLD)
    iterations: int = attrs.field(default=25_000, validator=ge(1))
    confidence: float = attrs.field(default=0.9999, validator=[gt(0), lt(1)])


@attrs.frozen
class LocalAffine:
    """Options of ``local_affine``.

    Parameters
    ----------
    threshold
        The error allowed between neighbouring matches. Its default is that of ``transform``.
    bend
        The further error allowed, as a share of the distance between the two.
    """

    threshold: float | None = attrs.field(default=None, validator=_THRESHOLD)
    bend: float = attrs.field(default=0.1, validator=[ge(0), le(0.3)])


def _is_global(problem: "nk.GeometryProblem") -> bool | str:
    return problem.model in MODELS or f"it fits {', '.join(MODELS)}, not {problem.model!r}"


def _is_local(problem: "nk.GeometryProblem") -> bool | str:
    if problem.model != "deformable":
        return f"it fits deformable, not {problem.model!r}"
    return problem.points_a.shape[1] == 2 or "it needs 2-D points"


@nk.hookimpl
def nearkin_verifiers() -> list[nk.Method]:
    """Offer ``transform`` and ``local_affine``."""
    return [
        nk.Method(
            "transform",
            f"{__name__}.consensus:verify",
            Transform,
            summary="A rigid, similarity or affine map in 2-D or 3-D, never reflected.",
            accepts=_is_global,
            suits=1,
        ),
        nk.Method(
            "local_affine",
            f"{__name__}.local:verify",
            LocalAffine,
            summary="For bent things: keeps the matches that move as their neighbours do.",
            accepts=_is_local,
            suits=1,
        ),
    ]
