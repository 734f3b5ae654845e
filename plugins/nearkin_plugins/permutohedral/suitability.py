"""When ``"auto"`` may take the lattice: for means, in few dimensions, where points are crowded.

The blur passes only through vertices that some point touches. Where points are sparse, it loses the
weight between them, and each point hears too little of its neighbours.
"""

import math

import numpy as np

import nearkin as nk
from nearkin_plugins.kernels.crowding import census

_USABLE_DIMENSIONS = 7
_ACCURATE_DIMENSIONS = 5  # for scattered points, past which it falls under 35 dB
_FEWEST_PAIRS = 1e6  # Below this the exact sum is as quick.
_CELL = math.sqrt(2 * math.pi)  # A cube with this side has the volume of the Gaussian.
_MOST_SAMPLES = 1 << 21
_LEAST_SPAN = 18  # sigmas, from the lowest feature to the highest
_HANDICAP = 1000  # the nanoseconds for each point that a more accurate filter may take


def _is_crowded(points: nk.Positions) -> bool:
    """Return whether most points have the neighbours that give the lattice about 40 dB."""
    needed = 7 * 1.5**points.dimension
    # Among such neighbours, a sample at this rate leaves a point alone with probability exp(-2).
    count = min(math.ceil(2 * len(points) / needed), _MOST_SAMPLES)
    expected = count * math.exp(-needed * count / len(points))
    return census(points, count, _CELL).alone <= 1.3 * expected


def _roughness(grid: nk.Positions) -> float:
    """Return the mean distance, in sigmas, between the features of neighbouring points."""
    stride = len(grid) // 509 + 1 | 1
    steps = np.subtract(grid.features[1::stride], grid.features[:-1:stride], dtype=np.float64)
    return float(np.linalg.norm(steps * grid.scales, axis=1).sum()) / max(len(steps), 1)


def _is_coarse(problem: nk.FilterProblem, sparsity: float) -> bool:
    """Return whether a photo would fall under about 48 dB.

    The error is a share of how much the values vary within a sigma. So it is small only where they
    are the features themselves (one channel's work), and those span many sigmas.
    """
    grid = problem.positions
    if problem.queries is not None or not (grid.steps and len(grid.scales)):
        return False
    span = np.ptp(grid.bounds[:, len(grid.steps) :], axis=0).max()
    return problem.channels > 1 or bool(span < _LEAST_SPAN * (2 if sparsity > 3 else 1))


def suits(problem: nk.FilterProblem) -> float:
    """Return the reciprocal of a rough time in nanoseconds, or 0 where the lattice is coarse."""
    points = problem.positions
    if (
        problem.dimension > _USABLE_DIMENSIONS
        or not problem.normalize
        or len(points) * len(problem.readout) < _FEWEST_PAIRS
        or not (points.steps or _is_crowded(points))
    ):
        return 0
    # The fewer points share a vertex, the more each costs.
    sparsity = (
        min(math.prod(points.steps) * (25 + 180 * _roughness(points)), 14) if points.steps else 1
    )
    each = (problem.dimension + 1) * (6 + problem.channels / 4) * (1 + sparsity)
    each += _HANDICAP * _is_coarse(problem, sparsity)
    if not points.steps and problem.dimension > _ACCURATE_DIMENSIONS:
        each += 10 * _HANDICAP  # Behind the tree, yet on offer to a dense CRF, which prefers it.
    return 1 / (1e6 + (len(points) + len(problem.queries or ())) * each)
