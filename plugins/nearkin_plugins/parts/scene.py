"""A photo's brightness, at whatever resolution a part needs."""

import math

import numpy as np
from scipy import ndimage

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.images import as_image, to_grey
from nearkin_plugins.kernels.pyramid import resize

LEVELS_IN_AN_OCTAVE = 4


def sample(plane: Array, points: Array) -> Array:
    """Return a plane's values at points x + iy, with its border repeated outwards."""
    return np.asarray(
        ndimage.map_coordinates(plane, [points.imag, points.real], order=1, mode="nearest")
    )


def level_of(spacing: Array | float) -> Array:
    """Return the level whose pixels are nearest to this many of the photo's apart."""
    return np.asarray(np.rint(LEVELS_IN_AN_OCTAVE * np.log2(spacing)), int)


class Scene:
    """Level k has pixels 2 ** (k / 4) times as far apart as the photo's. Points are x + iy."""

    def __init__(self, image: nk.ImageLike) -> None:
        self.pixels = as_image(image)
        grey = to_grey(self.pixels).astype(np.float32)
        # Scores ignore gain and offset, so a dim photo may as well use the whole range.
        low, high = (grey.min(), grey.max()) if grey.size else (0, 0)
        self.grey = (grey / 2 - low / 2) / (high / 2 - low / 2 or 1) - np.float32(0.5)
        self._levels: dict[int, Array] = {}

    def level(self, number: int) -> Array:
        """Return the brightness at one level."""
        if number not in self._levels:
            spacing = 2 ** (number / LEVELS_IN_AN_OCTAVE)
            shape = tuple(math.ceil(side / spacing) for side in self.grey.shape)
            self._levels[number] = resize(self.grey, shape)
        return self._levels[number]

    def _stretch(self, points: Array, number: int, power: int) -> Array:
        down, across = np.divide(self.level(number).shape, self.grey.shape) ** power
        return np.asarray(
            (points.real + 0.5) * across - 0.5 + 1j * ((points.imag + 0.5) * down - 0.5)
        )

    def from_level(self, points: Array, number: int) -> Array:
        """Return the points of the photo at which some points of a level lie."""
        return self._stretch(points, number, -1)

    def sample(self, points: Array, spacings: Array) -> Array:
        """Return the brightness at k sets of points, each blurred to suit its spacing."""
        values = np.empty(points.shape, np.float32)
        numbers = (level_of(spacings) // 2 * 2).clip(0)
        for number in np.unique(numbers).tolist():
            chosen = numbers == number
            values[chosen] = sample(self.level(number), self._stretch(points[chosen], number, 1))
        return values
