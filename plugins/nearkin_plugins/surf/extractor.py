"""Calls mahotas, and puts its rows into the project's conventions."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.errors import import_extra
from nearkin.io.images import to_bytes
from nearkin_plugins.surf import Surf

_Y, _X, _SCALE, _SCORE, _LAPLACIAN, _ANGLE, _DESCRIPTOR = range(7)
_DIMENSION = 64
_SMALLEST_SIDE = 32
_AT_ONCE = 2000


def extract(problem: nk.ExtractionProblem, options: Surf, context: nk.Context) -> nk.Features:
    """Find and describe SURF keypoints."""
    surf = import_extra("mahotas.features.surf", "surf")
    rows = np.empty((0, _DESCRIPTOR + _DIMENSION))

    def detect() -> tuple[Array, Array]:
        sums = surf.integral(to_bytes(problem.grey()))
        return sums, surf.interest_points(sums, threshold=options.threshold, is_integral=True)

    if min(problem.image_size) >= _SMALLEST_SIDE:
        integral, found = context.wait_for(detect)
        if problem.mask is not None:
            y, x = np.rint(found[:, [_Y, _X]]).astype(np.intp).T
            found = found[problem.mask[y, x]]
        found = found[np.argsort(-found[:, _SCORE], kind="stable")[: options.max_features]]
        # mahotas counts references without the GIL, so two threads must never share an array.
        for start in range(0, len(found), _AT_ONCE):
            context.check()
            described = surf.descriptors(
                integral, found[start : start + _AT_ONCE], is_integral=True
            )
            rows = np.concatenate([rows, described])
    rows = rows[np.isfinite(rows).all(axis=1)].astype(np.float32)
    return nk.Features(
        rows[:, [_X, _Y]],
        rows[:, _DESCRIPTOR:],
        scales=rows[:, _SCALE],
        angles=-rows[:, _ANGLE],  # mahotas turns from the y axis towards the x axis.
        scores=rows[:, _SCORE],
    )
