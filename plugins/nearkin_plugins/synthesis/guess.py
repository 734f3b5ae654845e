"""The first guess at a hole, which carries lines and repeated shapes across it.

A patch in the middle of a hole sees nothing that is known. So each point of a grid first looks for
the place whose surroundings best fit its *clues*, the nearest counting most. These are the rim of
the hole, and, faintly, the smooth fill within, which keeps foreign objects out.
"""

from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.fields.patches import whole_patches
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.synthesis import _kernels, masks

#: The depth of the deepest hole that the clues span. It keeps them within the kernel's MOST_CLUES.
DEEPEST = 12
_STEP = 4
_SLACK = 16  # The lanes of the widest vector.
_POINTS_AT_ONCE = 8
_INNER_WEIGHT = 0.4
_FARTHEST_TOLL = 4.0


class Survey(NamedTuple):
    """An image as the kernel reads it, with a margin of ``sight`` and a vector more on the right.

    Attributes
    ----------
    planes
        (H, 9, W) floats: the guide's four channels, the same blurred, and 1 where usable.
    roles
        (H, W) bytes: 1 for a clue on the rim, 2 for one within the hole, else 0.
    allowed
        (H, W): the centres of the patches that may be copied.
    sight, reach
        How far from a point its clues may lie, and its match.
    inner_weight
        Of a clue within the hole. These are compared with the blurred planes, as they are smooth.
    toll
        The share of a misfit that is added for each pixel of distance.
    """

    planes: Array
    roles: Array
    allowed: Array
    sight: int
    reach: int
    inner_weight: float
    toll: float


def _survey(guide: Array, hole: Array, usable: Array, patch_size: int, depth: int) -> Survey:
    height, width = hole.shape
    sight, reach = max(round(1.8 * depth), 5), max(round(3.6 * depth), 16)
    shape = height + 2 * sight, width + 2 * sight + _SLACK
    rows, columns = slice(sight, sight + height), slice(sight, sight + width)
    blurred = resize(resize(guide, (-(-height // 4), -(-width // 4))), hole.shape)
    planes = np.zeros((shape[0], 9, shape[1]), np.float32)
    planes[rows, :4, columns] = guide.transpose(0, 2, 1)
    planes[rows, 4:8, columns] = blurred.transpose(0, 2, 1)
    planes[rows, 8, columns] = usable
    roles, allowed = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    roles[rows, columns] = masks.dilated(hole, 1) & ~hole
    roles[rows, columns][::2, ::2][hole[::2, ::2]] = 2
    half = patch_size // 2
    allowed[rows, columns][half:-half, half:-half] = whole_patches(usable, patch_size)
    return Survey(planes, roles, allowed, sight, reach, _INNER_WEIGHT, _FARTHEST_TOLL / reach)


def first_offsets(
    guide: Array, hole: Array, usable: Array, patch_size: int, context: nk.Context
) -> Array:
    """Return (H, W, 2) offsets for the patches over a hole, and 0 where there is no guess."""
    offsets = np.zeros((*hole.shape, 2), np.int32)
    depth = int(masks.depth(hole, DEEPEST).max())
    if depth <= 2:  # Every patch sees both sides.
        return offsets
    survey = _survey(guide, hole, usable, patch_size, depth)
    grid = masks.dilated(hole, patch_size // 2)[_STEP // 2 :: _STEP, _STEP // 2 :: _STEP]
    rows, columns = np.nonzero(grid)
    points = np.stack([columns, rows], axis=1).astype(np.int64) * _STEP + _STEP // 2 + survey.sight
    found = np.zeros(points.shape, np.int32)
    context.map_chunks(
        lambda start, stop: _kernels.best_places(survey, points[start:stop], found[start:stop]),
        len(points),
        _POINTS_AT_ONCE,
    )
    for down in range(_STEP):
        for across in range(_STEP):
            y, x = rows * _STEP + down, columns * _STEP + across
            offsets[y.clip(max=len(hole) - 1), x.clip(max=hole.shape[1] - 1)] = found
    return offsets
