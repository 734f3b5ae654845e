"""Tells a real geometric model from one that random matches would also give.

This is the a-contrario test of Moisan and Stival (2004). Among n matches, a model made from s of
them has k within some error, and a wrong match falls within that error with probability p. Chance
alone would then give about ``(n - s) C(n, k) C(k, s) p**(k - s)`` such models. The model is real
if, for some k, that count is far below 1.

Keypoints crowd together, so p is measured, by pairing the points wrongly, rather than taken from
the image's area. Matches that share a place count once, and none counts as nearer than a
twentieth of the threshold, since no keypoint is placed better than that.
"""

from collections.abc import Callable

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import InputError
from nearkin_plugins.kernels import _chance

_FEW_WRONG_PAIRS, _WRONG_PAIRS = 200, 4000
_MOST_FALSE_MODELS = 1e-2


def beats_chance(
    errors_of: Callable[[Array, Array], Array],
    points_a: Array,
    points_b: Array,
    threshold: float,
    sample_size: int,
    freedom: int,
    errors: Array | None = None,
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
    errors
        ``errors_of(points_a, points_b)``, if that is at hand.
    """
    a, b = np.ascontiguousarray(points_a, np.float64), np.ascontiguousarray(points_b, np.float64)
    own = np.ascontiguousarray(errors_of(a, b) if errors is None else errors, np.float64)
    if a.ndim != 2 or a.shape != b.shape or own.shape != a.shape[:1]:
        raise InputError(
            f"the points have shapes {a.shape} and {b.shape}, and their errors {own.shape}; "
            "wanted (m, d), (m, d) and (m,)"
        )
    if len(a) <= max(sample_size, 1) or not threshold > 0:
        return False

    def wrong_errors(count: int) -> Array:
        rows = _chance.wrong_pairs(len(a), count)
        return errors_of(a.take(rows[0], 0), b.take(rows[1], 0))

    def is_rare(rate: float) -> bool:
        return _chance.is_rare(own, a, b, threshold, sample_size, freedom, rate, _MOST_FALSE_MODELS)

    # A few wrong pairs put a generous bound on the rate, and most real models pass even at that.
    hits = int(np.count_nonzero(wrong_errors(_FEW_WRONG_PAIRS) <= threshold))
    if is_rare((2 * hits + 12) / _FEW_WRONG_PAIRS):
        return True
    # Wrong pairs rarely come within the threshold, so their rate is also scaled down from the
    # error that a twentieth of them come within.
    wrong = wrong_errors(_WRONG_PAIRS)
    reach = max(float(np.partition(wrong, _WRONG_PAIRS // 20)[_WRONG_PAIRS // 20]), threshold)
    scaled = 0.05 * (threshold / reach) ** freedom
    return is_rare(max(float(np.mean(wrong <= threshold)), scaled, 1e-12))
