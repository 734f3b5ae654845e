"""Tiles, and the 16-bit arrays that the kernels blur them in.

A tile's *planes* are its blurred levels, (levels, even height, stride), over its *extent*: its
core and a halo for the descriptors. They are filtered from a *window* of the source, which is the
extent and the filter's radius. Kernels work in whole vectors, so every row has room to overrun.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, aligned_empty
from nearkin_plugins.sift import _kernels

#: The columns of a keypoint array, as in the kernels' ``Keypoint``.
X, Y, SIGMA, ANGLE, SCORE, PLANE = range(6)
FIELDS = 6
DIMENSION = 128

TILE_WIDTH, TILE_HEIGHT = 1024, 512

_WHITE = 255 * 128
_RADIUS_IN_SIGMAS = 3.3
_BLOCK = 128  # pixels in the widest step of a kernel
_SCRATCH_ROWS = 29


class Box(NamedTuple):
    """The pixels with left <= x < right and top <= y < bottom."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        """Its columns."""
        return self.right - self.left

    @property
    def height(self) -> int:
        """Its rows."""
        return self.bottom - self.top

    def grown(self, halo: int, width: int, height: int) -> "Box":
        """Return this box with a halo, as far as an image of the given size goes."""
        left, top = max(self.left - halo, 0), max(self.top - halo, 0)
        return Box(left, top, min(self.right + halo, width), min(self.bottom + halo, height))


def tiles(width: int, height: int) -> list[Box]:
    """Cut an image into boxes of about equal size, which start at even coordinates."""

    def spans(size: int, most: int) -> list[tuple[int, int]]:
        step = 2 * math.ceil(size / math.ceil(size / most) / 2)
        return [(start, min(start + step, size)) for start in range(0, size, step)]

    return [
        Box(left, top, right, bottom)
        for top, bottom in spans(height, TILE_HEIGHT)
        for left, right in spans(width, TILE_WIDTH)
    ]


def as_source(grey: Array) -> Array:
    """Return a brightness image as the kernels read it: uint8, or int16 centred on mid-grey."""
    if grey.dtype == np.uint8:
        return grey
    black, white = float(grey.min(initial=0)), float(grey.max(initial=1))
    gain = _WHITE / (white - black)
    scaled = grey * np.float32(gain)
    scaled -= np.float32(black * gain + _WHITE / 2)
    source: Array = np.rint(scaled, out=scaled).astype(np.int16)
    return source


@functools.lru_cache(maxsize=64)
def gaussian(sigma: float) -> Array:
    """Return the weights of a blur, laid out as the kernels' ``Filter`` describes."""
    taps = int(_RADIUS_IN_SIGMAS * sigma + 0.5) + 1
    distances = np.arange(taps)[:, None] + [0, 0.5]
    # Lowered to reach zero at its end: a cut would fall differently on the two phases.
    curve = np.exp(-0.5 * (distances / sigma) ** 2) if sigma else np.ones((1, 2))
    curve -= math.exp(-0.5 * (taps / sigma) ** 2) if sigma else 0
    curve[0, 0] /= 2  # The centre is added to itself.
    # Rounding the running sum makes the weights add up exactly.
    sums = np.rint(curve.cumsum(axis=0) / curve.sum(axis=0) * (1 << 14))
    return np.diff(sums, axis=0, prepend=0).astype(np.int16)[..., None].repeat(2, axis=2)


def _stride(width: int) -> int:
    """Return room for whole blocks, as an odd number of cache lines so that rows do not collide."""
    return -(-width // _BLOCK) * _BLOCK + 32


def workspace(
    source: Array, extent: Box, zoom: int, widest: Array, levels: int
) -> tuple[Array, Array, Array]:
    """Return the window that blurs up to ``widest`` need, scratch rows, and empty planes."""
    radius = len(widest) - 1
    height = extent.height + extent.height % 2
    shape = height // zoom + 2 * radius + 2, _stride(-(-extent.width // zoom) + 2 * radius + 1)
    window = aligned_empty((shape[0] + 1, shape[1]), np.int16)
    _kernels.load_window(source, extent.left // zoom - radius, extent.top // zoom - radius, window)
    planes = aligned_empty((levels, height, _stride(extent.width)), np.int16)
    rows = aligned_empty((_SCRATCH_ROWS, max(window.shape[1], planes.shape[2])), np.int16)
    return window, rows, planes


def describe(planes: Array, extent: Box, keypoints: Array, root: bool) -> Array:
    """Return the descriptors of keypoints that are given in the planes' own pixels."""
    descriptors = np.empty((len(keypoints), DIMENSION), np.uint8)
    _kernels.describe(planes, extent.width, extent.height, keypoints, root, descriptors)
    return descriptors
