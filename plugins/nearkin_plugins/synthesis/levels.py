"""Pixels of any dtype as levels from 0 to 255, and the guide that patches are matched on."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.images import to_dtype
from nearkin_plugins.kernels.patches import empty_with_slack
from nearkin_plugins.synthesis import _kernels

_VALUES_AT_ONCE = 1 << 18
_TEXTURE_GAIN = 12.0


def band_rows(image: Array, values: int) -> int:
    """Return the rows in a band of at most about so many values; bands pair up, for two threads."""
    count = math.ceil(image.size / values)
    return max(math.ceil(len(image) / (count + count % 2 if count > 1 else 1)), 8)


def in_bands(function: Callable[[int, int], object], image: Array, context: nk.Context) -> None:
    """Call ``function(top, bottom)`` for each band of an image's rows."""
    context.map_chunks(function, len(image), band_rows(image, _VALUES_AT_ONCE))


class Levels(NamedTuple):
    """The values of a dtype that stand for levels 0 and 255. Bytes stand for themselves."""

    dtype: np.dtype[np.generic]
    low: float
    high: float

    @classmethod
    def of(cls, *images: Array) -> Self:
        """Return the levels that span some images of one dtype, none of them empty."""
        dtype = images[0].dtype
        if all(image.dtype == np.uint8 for image in images):
            return cls(dtype, 0, 255)
        low = min(float(image.min()) for image in images)
        return cls(dtype, low, max(float(image.max()) for image in images))

    @property
    def _half_range(self) -> float:
        return self.high / 2 - self.low / 2  # The whole could overflow.

    def encode(self, image: Array, context: nk.Context) -> Array:
        """Return an image as contiguous (H, W, C) bytes or float32, uncopied where it is that."""
        image = image.reshape(*image.shape[:2], -1)
        if image.dtype == np.uint8 and (self.low, self.high) == (0, 255):
            return np.ascontiguousarray(image)
        values = np.empty(image.shape, np.float32)

        def encode_band(top: int, bottom: int) -> None:
            halves = np.multiply(image[top:bottom], 0.5, dtype=np.float64) - self.low / 2
            values[top:bottom] = halves / (self._half_range or 1) * 255

        in_bands(encode_band, image, context)
        return values

    def decode(self, values: Array) -> Array:
        """Return levels as pixels."""
        if values.dtype == self.dtype == np.uint8:
            return values
        if (self.low, self.high) == (0, 255):
            return to_dtype(values.clip(0, 255), self.dtype)
        halves = (values.clip(0, 255) / np.float64(255)) * self._half_range + self.low / 2
        return to_dtype(2 * halves.clip(max=self.high / 2), self.dtype)


def _colours(values: Array) -> Array:
    """Return three channels of bytes that stand for any number of channels."""
    channels = values.shape[2]
    if channels in (2, 4):  # What is transparent counts as mid-grey, whatever its colour.
        values = (values[..., :-1] - np.float32(128)) * (values[..., -1:] / np.float32(255)) + 128
    elif channels > 4:
        values = np.stack([part.mean(axis=2) for part in np.array_split(values, 3, axis=2)], 2)
    return np.broadcast_to(to_dtype(values, np.uint8), (*values.shape[:2], 3))


def guide_of(values: Array, hole: Array | None, context: nk.Context) -> Array:
    """Return (H, W, 4) bytes: colour, and how rough the image is at each pixel outside the hole.

    Shrinking the guide averages the roughness, so a coarse level still tells grass from a green
    wall (Newson, Almansa, Gousseau and Pérez, "Non-local patch-based image inpainting", 2017).
    """
    height, width, channels = values.shape
    unknown = np.zeros((height, width), bool) if hole is None else hole
    colours = values
    if channels != 3 or values.dtype != np.uint8:
        colours = np.empty((height, width, 3), np.uint8)
        in_bands(lambda a, b: np.copyto(colours[a:b], _colours(values[a:b])), values, context)
    guide = empty_with_slack((height, width, 4))

    def add_texture(top: int, bottom: int) -> None:
        lines = np.full((4, width + 2), -1, np.float32)
        _kernels.add_texture(colours, unknown, _TEXTURE_GAIN, lines, guide, top, bottom)

    in_bands(add_texture, guide, context)
    return guide
