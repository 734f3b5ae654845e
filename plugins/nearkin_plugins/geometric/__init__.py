"""Matches keypoints by graph matching, so that neighbours settle what descriptors cannot."""

from typing import Annotated

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Geometric:
    """Options of the ``graph`` matcher.

    Parameters
    ----------
    candidates
        How many of the nearest descriptors each keypoint may choose among.
    neighbors
        How many of the nearest keypoints each is joined to.
    support
        A match is kept if its affinities with the matches round it add up to this. Each neighbour
        gives at most 1.
    solver
        The graph matcher. By default rrwm, with tolerances that suit thousands of keypoints.
    index
        The index that finds the candidates; by default an exact one.
    """

    candidates: int = attrs.field(default=3, validator=[ge(1), le(100)])
    neighbors: int = attrs.field(default=24, validator=[ge(1), le(200)])
    support: float = attrs.field(default=1.5, validator=ge(0))
    solver: Annotated[nk.Choice, nk.Role("graph_matchers")] = "auto"
    index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"


def _accepts(problem: "nk.MatchProblem") -> bool | str:
    return (problem.a is not None and problem.b is not None) or "it needs Features, with points"


@nk.hookimpl
def nearkin_matchers() -> list[nk.Method]:
    """Offer ``graph``."""
    summary = "Descriptor candidates, then RRWM: for bent things and repeated patterns."
    run = f"{__name__}.matcher:match"
    return [nk.Method("graph", run, Geometric, summary=summary, accepts=_accepts)]
