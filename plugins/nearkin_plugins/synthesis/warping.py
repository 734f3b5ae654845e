"""Bending an image by a field of offsets."""

import functools

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.synthesis import _kernels
from nearkin_plugins.synthesis.levels import in_bands


def warp(image: Array, offsets: Array, scale: float, context: nk.Context) -> Array:
    """Return (H, W, C) bytes or float32, read at each place plus ``scale`` times its offset.

    The result has the height and width of ``offsets``. Beyond the border, the image repeats it.
    """
    warped = np.empty((*offsets.shape[:2], image.shape[2]), image.dtype)
    in_bands(functools.partial(_kernels.warp, image, offsets, scale, warped), warped, context)
    return warped
