"""A kd-tree of patches, searched with help from the neighbours' matches.

After He and Sun, "Computing nearest-neighbor fields via propagation-assisted kd-trees", CVPR 2012.
Each patch is summed up in 16 cosine-transform features, and the tree holds the patches in every
fourth column of the target. A patch in every other row of the source looks in two leaves, with no
backtracking: its own, and that of the match passed on by its neighbours. The best by features are
compared in full, and propagation reaches the rows and columns that were left out.
"""

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class KdPatch:
    """The options of ``kdpatch``.

    Parameters
    ----------
    stride
        The tree holds one column of the target's patches in this many.
    rounds
        Passes over the image. The first two search the tree; later ones only polish poor matches.
    """

    stride: int = attrs.field(default=4, validator=[ge(1), le(64)])
    rounds: int = attrs.field(default=4, validator=[ge(1), le(10_000)])


def _suits(problem: "nk.PatchProblem") -> float:
    # The features see three mixtures of the channels: all of a photo, but little of a feature map.
    # The tree spans the target, so most of what it suggests would lie beyond a search range.
    return 2.0 if problem.source.shape[2] <= 4 and problem.search_range is None else 0.5


@nk.hookimpl
def nearkin_field_solvers() -> list[nk.Method]:
    """Offer the default solver for photos."""
    return [
        nk.Method(
            "kdpatch",
            f"{__name__}.solver:solve",
            KdPatch,
            summary="A kd-tree helped by propagation; the fastest on photos.",
            accepts=lambda problem: isinstance(problem, nk.PatchProblem),
            suits=_suits,
        )
    ]
