"""PatchMatch: good matches are found at random, and passed on to the neighbours.

Barnes, Shechtman, Finkelstein and Goldman, "PatchMatch: a randomized correspondence algorithm for
structural image editing", SIGGRAPH 2009; with k matches as in their paper at ECCV 2010.
"""

import attrs
from attrs.validators import ge, le, optional

import nearkin as nk


@attrs.frozen
class PatchMatch:
    """The options of ``patchmatch``.

    Parameters
    ----------
    rounds
        Passes over the image, in alternating order.
    radius
        How far from a match the random search starts, before it halves down to one pixel. By
        default it spans all that may be searched; 0 leaves only propagation.
    """

    rounds: int = attrs.field(default=5, validator=[ge(1), le(10_000)])
    radius: int | None = attrs.field(default=None, validator=optional(ge(0)))


@nk.hookimpl
def nearkin_field_solvers() -> list[nk.Method]:
    """Offer the solver that takes every patch problem."""
    return [
        nk.Method(
            "patchmatch",
            f"{__name__}.solver:solve",
            PatchMatch,
            summary="Random search and propagation; takes every patch problem.",
            accepts=lambda problem: isinstance(problem, nk.PatchProblem),
            suits=1.0,
        )
    ]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer patch matching to pipelines."""
    return [
        nk.Step(
            "match_patches",
            "nearkin.kinds.fields:match_patches",
            summary="Find each patch of one image in another.",
        )
    ]
