"""The 16 numbers that stand for a patch: low cosine frequencies of three mixtures of channels."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array

FEATURES = 16
_GAIN = 16  # Feature units to one grey level of RMS difference. Squared distances stay under 2**25.
_SAMPLES = 32  # along each axis

# A feature is (plane, vertical frequency, horizontal frequency).
_GREY = [(0, down, across) for down in range(4) for across in range(4)]
_COLOUR = [feature for feature in _GREY if sum(feature) < 4] + [
    (plane, *frequencies) for plane in (1, 2) for frequencies in ((0, 0), (0, 1), (1, 0))
]


class Transform(NamedTuple):
    """A separable, orthogonal map from a patch to its features.

    Attributes
    ----------
    mixtures
        (planes, channels): the weight of each channel in each plane.
    cosines
        (4, patch size).
    recipe
        (16, 3), in sorted order, so that neighbours can share their vertical pass.
    """

    mixtures: Array
    cosines: Array
    recipe: Array

    def scratch(self, width: int) -> Array:
        """Return room for describing rows of ``width`` patches, as laid out in ``_features.pxi``."""
        size = self.cosines.shape[1]
        lines = len(self.mixtures) * size + 1 + FEATURES // 2
        return np.zeros((lines, (width + size + 47) // 16 * 16), np.float32)


def _mixtures(image: Array) -> Array:
    """Return the principal axes of the differences between nearby pixels, the strongest first."""
    height, width, channels = image.shape
    if channels == 1:
        return np.ones((1, 1))
    rows, step = image[:: math.ceil(height / _SAMPLES)], math.ceil(width / _SAMPLES)
    near = rows[:, 2::step].astype(np.float64)
    changes = (near - rows[:, ::step][:, : near.shape[1]]).reshape(-1, channels)
    axes = np.linalg.svd(np.vstack([changes, np.eye(3, channels)]), full_matrices=False)[2][:3]
    return np.vstack([axes, np.zeros((3 - len(axes), channels))])


def fit(image: Array, patch_size: int) -> Transform:
    """Return the transform that suits an (H, W, C) image with values from 0 to 256."""
    frequencies = np.arange(4)[:, None]
    cosines = np.cos((np.arange(patch_size) + 0.5) * frequencies * (np.pi / patch_size))
    cosines *= np.sqrt(np.where(frequencies, 2, 1) / patch_size) * (frequencies < patch_size)
    channels = image.shape[2]
    mixtures = _mixtures(image) * (_GAIN / (patch_size * math.sqrt(channels)))
    recipe = np.array(_GREY if channels == 1 else _COLOUR, np.int32)
    return Transform(mixtures.astype(np.float32), cosines.astype(np.float32), recipe)
