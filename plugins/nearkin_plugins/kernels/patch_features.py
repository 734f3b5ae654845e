"""A few numbers that stand for a patch: low cosine frequencies of three mixtures of channels.

The transform is orthogonal, so two patches are at least as far apart as their features. Features
are int16, stored as (rows, pairs, columns) of int32, with spare columns for whole vectors.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, aligned_empty
from nearkin_plugins.kernels import _patch_features

GAIN = 16  # Feature units to one level of RMS difference. Squared distances stay under 2**25.
_SAMPLES = 24  # along each axis

# A feature is (plane, vertical frequency, horizontal frequency); the most telling come first.
_GREY = sorted(((0, down, across) for down in range(4) for across in range(4)), key=sum)
_COLOUR = [*_GREY[:3], (1, 0, 0), (2, 0, 0), *_GREY[3:10]]
_COLOUR += [(1, 0, 1), (1, 1, 0), (2, 0, 1), (2, 1, 0)]


class Transform(NamedTuple):
    """A separable map from a patch to its features.

    Attributes
    ----------
    mixtures
        (planes, channels): the weight of each channel in each plane.
    cosines
        (4, patch size).
    recipe
        (features, 3), in sorted order, so that neighbours can share their vertical pass.
    """

    mixtures: Array
    cosines: Array
    recipe: Array

    def empty(self, rows: int, columns: int) -> Array:
        """Return room for the features of a rectangle of patches."""
        return aligned_empty((rows, len(self.recipe) // 2, -(-columns // 32) * 32 + 16), np.int32)

    def describe(
        self, image: Array, left: int, top: int, width: int, features: Array, row_step: int = 1
    ) -> Array:
        """Fill and return ``features``, for a rectangle of the patches of a search's image."""
        size = self.cosines.shape[1]
        scratch = aligned_empty(
            (len(self.mixtures) * size + 1, (width + size) // 32 * 32 + 80), "f4"
        )
        scratch.fill(0)
        _patch_features.describe(image, self, left, top, width, row_step, scratch, features)
        return features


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


@functools.lru_cache(maxsize=8)
def _cosines(size: int) -> Array:
    frequencies = np.arange(4)[:, None]
    cosines = np.cos((np.arange(size) + 0.5) * frequencies * (np.pi / size))
    lengths = np.sqrt(np.where(frequencies, 2, 1) / size) * (frequencies < size)
    return np.asarray(cosines * lengths, np.float32)


def fit(image: Array, patch_size: int, count: int = 16) -> Transform:
    """Return a transform to an even ``count`` of features, for (H, W, C) values from 0 to 256."""
    channels = image.shape[2]
    mixtures = _mixtures(image) * (GAIN / (patch_size * math.sqrt(channels)))
    recipe = np.array(sorted((_GREY if channels == 1 else _COLOUR)[:count]), np.int32)
    return Transform(mixtures[: recipe[-1, 0] + 1].astype("f4"), _cosines(patch_size), recipe)
