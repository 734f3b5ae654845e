"""Tells a real geometric model from one that random matches would also give.

This is the a-contrario test of Moisan and Stival (2004). Among n matches, a model made from s of
them has k within some error, and a wrong match falls within that error with probability p. Chance
alone would then give about ``(n - s) C(n, k) C(k, s) p**(k - s)`` such models. The model is real
if, for some k, that count is far below 1.

Keypoints crowd together, so p is measured, by pairing the points wrongly, rather than taken from
the image's area. Matches that share a place count once.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin.arrays import Array

_WRONG_PAIRS = 4000
_MOST_MATCHES = 2000
# No keypoint is placed better than this share of the threshold, however well a model fits it.
_FINEST = 0.05
_MOST_FALSE_MODELS = 1e-2


def _distinct(points: Array, size: float) -> Array:
    """Return which points are the first in their cell of a grid."""
    cells = np.floor(points / size).clip(-1e15, 1e15).astype(np.int64)
    keys = cells @ np.array([1, 2**21 + 1, 2**42 + 3], np.int64)[: points.shape[1]]
    first = np.zeros(len(points), bool)
    first[np.unique(keys, return_index=True)[1]] = True
    return first


def beats_chance(
    errors_of: Callable[[Array, Array], Array],
    points_a: Array,
    points_b: Array,
    threshold: float,
    sample_size: int,
    freedom: int,
) -> bool:
    """Return whether more matches fit a model than chance would explain.

    Parameters
    ----------
    errors_of
        The model's error for each row of two arrays of points.
    threshold
        The largest error of an inlier.
    sample_size
        How many matches determine a model.
    freedom
        The dimensions of the error: 1 for the distance to a line, 2 or 3 for that to a point.
    """
    rng = np.random.default_rng(0)
    errors = errors_of(points_a, points_b)
    order = np.argsort(errors, kind="stable")
    inliers = order[: np.count_nonzero(errors <= threshold)]
    if len(inliers) <= sample_size:
        return False
    repeated = ~(_distinct(points_a[inliers], threshold) & _distinct(points_b[inliers], threshold))
    count = len(errors) - int(np.count_nonzero(repeated))
    fitting = errors[inliers[~repeated]][sample_size:_MOST_MATCHES]
    if not len(fitting):
        return False
    rows = rng.integers(len(errors), size=_WRONG_PAIRS)
    others = (rows + rng.integers(1, len(errors), size=_WRONG_PAIRS)) % len(errors)
    wrong = errors_of(points_a[rows], points_b[others])
    # Wrong pairs rarely come within the threshold, so their rate is also scaled down from the
    # error that a twentieth of them come within.
    reach = max(float(np.partition(wrong, _WRONG_PAIRS // 20)[_WRONG_PAIRS // 20]), threshold)
    rate = max(float(np.mean(wrong <= threshold)), 0.05 * (threshold / reach) ** freedom, 1e-12)
    log_chance = math.log(rate) + freedom * np.log(np.maximum(fitting / threshold, _FINEST))
    beyond = np.arange(1, len(fitting) + 1)
    # C(n, k) C(k, s) is C(n, s) C(n - s, k - s).
    log_choices = np.cumsum(np.log((count - sample_size - beyond + 1) / beyond))
    log_samples = math.log(math.comb(count, sample_size) * (count - sample_size))
    return bool(
        (log_samples + log_choices + beyond * log_chance).min() < math.log(_MOST_FALSE_MODELS)
    )
