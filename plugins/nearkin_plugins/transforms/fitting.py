"""What both verifiers start from: the matches as the kernels read them, and a threshold."""

import math

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.transforms import _kernels

_FARTHEST = 1e100  # Squared distances must not overflow.
_MOST_MEASURED = 256


def matches_of(a: Array, b: Array) -> "_kernels.Matches":
    """Return the matches, once they prove to be within range."""
    matches = _kernels.Matches(np.ascontiguousarray(a), np.ascontiguousarray(b))
    if matches.largest() > _FARTHEST:
        raise nk.InputError(f"a coordinate is beyond {_FARTHEST:g}; scale the points down")
    return matches


def default_threshold(points: Array) -> float:
    """Return 3% of the points' median distance from their middle, but in 2-D no more than 3."""
    columns = points[:: 1 + len(points) // _MOST_MEASURED].T.copy()
    middle = columns.shape[1] // 2
    columns -= np.sort(columns)[:, middle, None]
    columns *= columns
    squares = np.add.reduce(columns)
    squares.sort()
    return min(0.03 * math.sqrt(squares[middle]), 3.0 if len(columns) == 2 else math.inf)
