"""When ``"auto"`` may take the lattice: for means, in few dimensions, where points are crowded.

The blur passes only through vertices that some point touches. Where points are sparse, it loses the
weight between them, and each point hears too little of its neighbours.
"""

import math

import numpy as np

import nearkin as nk

_ACCURATE_DIMENSIONS = 7
_FEWEST_PAIRS = 1e6  # Below this the exact sum is as quick.
_CELL = math.sqrt(2 * math.pi)  # A cube with this side has the volume of the Gaussian.
_MOST_SAMPLES = 1 << 21


def _is_crowded(points: nk.Positions) -> bool:
    """Return whether most points have the neighbours that give the lattice about 40 dB."""
    needed = 4 * 1.5**points.dimension
    # Among such neighbours, a sample at this rate leaves a point alone with probability exp(-2).
    count = min(math.ceil(2 * len(points) / needed), _MOST_SAMPLES)
    rng = np.random.default_rng(0)
    step = len(points) / count
    rows = ((np.arange(count) + rng.random(count)) * step).astype(np.intp)
    cells = np.floor(points.take(rows.clip(max=len(points) - 1)).columns() / _CELL)
    keys = np.sort(rng.integers(1 << 62, size=points.dimension) @ cells.astype(np.int64))
    differs = keys[1:] != keys[:-1]
    alone = np.count_nonzero(differs[1:] & differs[:-1])
    return alone <= count * 1.3 * math.exp(-needed / step)


def suits(problem: nk.FilterProblem) -> float:
    """Return the reciprocal of a rough time in nanoseconds, or 0 where the lattice is coarse."""
    points = problem.positions
    if (
        problem.dimension > _ACCURATE_DIMENSIONS
        or not problem.normalize
        or len(points) * len(problem.readout) < _FEWEST_PAIRS
        or not (points.steps or _is_crowded(points))
    ):
        return 0
    # The fewer points share a vertex, the more each costs.
    sparsity = min(100 * math.prod(points.steps), 8) if points.steps else 1
    each = (problem.dimension + 1) * (6 + problem.channels / 4) * (1 + sparsity)
    return 1 / (1e6 + (len(points) + len(problem.queries or ())) * each)
