"""The permutohedral lattice (Adams, Baek and Davis 2010): Gaussian filtering in linear time."""

import attrs

import nearkin as nk

MOST_DIMENSIONS = 64


@attrs.frozen
class Permutohedral:
    """Options of the permutohedral lattice.

    Parameters
    ----------
    symmetric
        Blur along the directions in both orders, and take the mean. On a sparse lattice one order
        alone, as in the paper, favours some neighbours, and costs about 2 dB.
    """

    symmetric: bool = True


def _accepts(problem: "nk.FilterProblem") -> bool | str:
    return problem.dimension <= MOST_DIMENSIONS or f"it takes up to {MOST_DIMENSIONS} dimensions"


@nk.hookimpl
def nearkin_filters() -> list[nk.Method]:
    """Offer the lattice."""
    return [
        nk.Method(
            "permutohedral",
            f"{__name__}.lattice:build",
            Permutohedral,
            accepts=_accepts,
            suits=f"{__name__}.suitability:suits",
            summary="Splat, blur and slice on a sparse lattice; for few dimensions.",
        )
    ]
