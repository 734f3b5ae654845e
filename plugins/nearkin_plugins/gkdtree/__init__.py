"""The Gaussian kd-tree (Adams, Gelfand, Dolson and Levoy 2009): filtering in many dimensions.

As in the paper, samples flow down a kd-tree in proportion to the weight that each branch is
expected to hold, and are divided by their probability, so sums are unbiased. Here 32 nearby queries
descend together and each sample is a whole leaf, so that all the work is in vectors.
"""

import attrs
from attrs.validators import ge, le, optional

import nearkin as nk

MOST_SAMPLES = 1 << 14


@attrs.frozen
class GaussianKdTree:
    """Options of the Gaussian kd-tree.

    Parameters
    ----------
    accuracy
        The peak signal-to-noise ratio to aim for, in dB, where the peak is each channel's range.
        A probe of each set of values finds how many samples that takes.
    samples
        Fixes the leaves, of 16 points each, that a query is compared with, whatever the accuracy.
        Time grows in proportion.
    """

    accuracy: float = attrs.field(default=36.5, validator=[ge(0), le(200)])
    samples: int | None = attrs.field(default=None, validator=optional([ge(48), le(MOST_SAMPLES)]))


def _accepts(problem: "nk.FilterProblem") -> bool | str:
    return len(problem.positions) < 2**31 or "it takes under 2**31 points"


def _suits(problem: "nk.FilterProblem") -> float:
    """Return the reciprocal of a rough time in nanoseconds."""
    each = 4500 * (0.4 + 0.04 * problem.dimension) * (0.9 + problem.channels / 40)
    return 1 / (1e6 + 400 * len(problem.positions) + each * len(problem.readout))


@nk.hookimpl
def nearkin_filters() -> list[nk.Method]:
    """Offer the tree."""
    return [
        nk.Method(
            "gkdtree",
            f"{__name__}.tree:build",
            GaussianKdTree,
            accepts=_accepts,
            suits=_suits,
            summary="Importance sampling down a kd-tree; for many dimensions.",
        )
    ]
