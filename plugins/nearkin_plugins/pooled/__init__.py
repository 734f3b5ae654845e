"""Gaussian filtering on a grid, by pooling like points that lie together and summing over pools.

The grid is cut into blocks about a sigma wide, and the space of features into cubes. The points of
one block and one cube form a *pool*, which stands in for them at their centroid. Every point then
takes the plain sum over the pools of the blocks around it. The first-order errors within a pool
cancel, so this stays accurate where the features span only a few sigmas and a lattice is coarse.
"""

import math

import attrs
from attrs.validators import ge, le

import nearkin as nk

MOST_FEATURES = 8
SAFE_SIDE = 1.1  # of a cube, in sigmas, whatever the values
_LONGEST = 1e5  # sigmas, within which float32 resolves the grid
_MOST_CUBES = 1 << 20


@attrs.frozen
class Pooled:
    """Options of the sum over pools.

    Parameters
    ----------
    fineness
        Divides the sides of the blocks. The error falls, and the time grows, with its square.
    """

    fineness: float = attrs.field(default=1.0, validator=[ge(0.5), le(8)])


def spans(grid: "nk.Positions") -> list[float]:
    """Return the range of each feature, in sigmas."""
    low, high = grid.bounds[:, len(grid.steps) :]
    return list(map(float, high - low))


def cube_side(grid: "nk.Positions") -> float:
    """Return a side in sigmas. The error, against the range, goes as its square over the span."""
    return min(max(math.sqrt(max(spans(grid)) / 8.5), 0.5), 1.35)


def _accepts(problem: "nk.FilterProblem") -> bool | str:
    grid = problem.positions
    if problem.queries is not None or len(grid.steps) not in (2, 3) or not len(grid.scales):
        return "it takes Positions.grid with 2 or 3 axes and a guide, and no queries"
    if max(size * step for size, step in zip(grid.shape, grid.steps)) > _LONGEST:
        return f"it takes a grid up to {_LONGEST:g} sigmas long"
    side = min(cube_side(grid), SAFE_SIDE)
    cubes = math.prod(span // side + 1 for span in spans(grid))
    few = len(grid.scales) <= MOST_FEATURES and cubes <= _MOST_CUBES
    return few or "the guide has too many channels, or spans too many sigmas"


def _suits(problem: "nk.FilterProblem") -> float:
    """Return the reciprocal of a rough time in nanoseconds."""
    grid = problem.positions
    sides = (min(size, 1 / max(step, 1e-9)) for size, step in zip(grid.shape, grid.steps))
    points_in_block = math.prod(max(side, 1) for side in sides)
    across = 1 + max(spans(grid)) / cube_side(grid)
    pools = min(across ** (1.15 if len(grid.scales) > 1 else 0.75), points_in_block)
    # A row of 16 points shares its blocks.
    blocks = 4.8 ** (len(grid.steps) - 1) * (4.8 + 16 * grid.steps[-1])
    passes = 1 if problem.channels == 1 else 2 * math.ceil((problem.channels - 1) / 4)
    return problem.normalize / (1e6 + len(grid) * (25 + 0.1 * pools * blocks * passes))


@nk.hookimpl
def nearkin_filters() -> list[nk.Method]:
    """Offer the sum over pools."""
    return [
        nk.Method(
            "pooled",
            f"{__name__}.pools:build",
            Pooled,
            accepts=_accepts,
            suits=_suits,
            summary="The sum over pools of like points on a grid; for large sigmas.",
        )
    ]
