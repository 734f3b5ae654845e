"""Tiles, and the 16-bit arrays that the kernels blur them in.

A tile's *planes* are its blurred levels, (levels, even height, stride), over its *extent*: its
core and a halo for the descriptors. They are filtered from a *window* of the source, which is the
extent and the filter's radius. Kernels work in whole vectors, so every row has room to overrun.
"""

import functools
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty
from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.sift import _kernels

#: The columns of a keypoint array, as in the kernels' ``Keypoint``.
X, Y, SIGMA, ANGLE, SCORE, PLANE = range(6)
FIELDS = 6
DIMENSION = 128

TILE_WIDTH, TILE_HEIGHT = 1024, 512

_WHITE = 255 * 128
_RADIUS_IN_SIGMAS = 3.5
_BLOCK = 128  # pixels in the widest step of a kernel

_own = threading.local()


class Blur(NamedTuple):
    """How to make one level: ``width`` columns of ``window``, inside its margin, by ``weights``."""

    window: Array
    margin: int
    width: int
    zoom: int
    weights: Array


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
    reach = max(_RADIUS_IN_SIGMAS * sigma, 2)
    distances = np.arange(math.ceil(reach))[:, None] + [0, 0.5]
    # The curve is lowered to reach zero at its end, since a cut would fall differently on the two
    # phases, and then widened until each phase has the variance asked for.
    widths = np.full(2, sigma)
    for _ in range(8):
        curve = np.exp(-0.5 * (distances / widths) ** 2) - np.exp(-0.5 * (reach / widths) ** 2)
        curve = curve.clip(0)
        curve[0, 0] /= 2  # The centre is added to itself.
        curve /= curve.sum(axis=0)
        widths *= np.clip(sigma / np.sqrt((curve * distances**2).sum(axis=0)), 0.95, 1.1)
    # Rounding the running sum makes the weights add up exactly.
    sums = np.rint(curve.cumsum(axis=0) * (1 << 14))
    weights: Array = np.diff(sums, axis=0, prepend=0).astype(np.int16)
    return weights[..., None].repeat(2, axis=2)


def _stride(width: int) -> int:
    """Return room for whole blocks, as an odd number of cache lines so that rows do not collide."""
    return -(-width // _BLOCK) * _BLOCK + 32


def blurs(source: Array, extent: Box, zoom: int, sigmas: Sequence[float]) -> list[Blur]:
    """Return how to blur ``source``, enlarged by ``zoom``, by each of some rising sigmas."""
    margin = len(gaussian(sigmas[-1]))
    width, height = -(-extent.width // zoom), -(-extent.height // zoom)
    window = aligned_empty((height + 2 * margin + 1, _stride(width + 2 * margin)), np.int16)
    left, top = extent.left // zoom - margin, extent.top // zoom - margin
    _kernels.load_window(source, left, top, width + 2 * margin, window)
    return [Blur(window, margin, width, zoom, gaussian(sigma)) for sigma in sigmas]


def scratch_rows(recipes: Sequence[Blur], count: int = 3) -> Array:
    """Return rows long enough for the windows of some blurs, and for what they give."""
    stride = max(max(blur.window.shape[1], _stride(blur.width * blur.zoom)) for blur in recipes)
    return aligned_empty((count, stride), np.int16)


def empty_planes(extent: Box, count: int) -> Array:
    """Return room for ``count`` levels over ``extent``, good until this thread asks again.

    Some allocators, as under Dask, would fault each page in anew for every tile.
    """
    shape = count, extent.height + extent.height % 2, _stride(extent.width)
    size = math.prod(shape)
    if len(getattr(_own, "planes", ())) < size:
        _own.planes = aligned_empty((size,), np.int16)
    planes: Array = _own.planes[:size].reshape(shape)
    return planes


def halve(source: Array, sigma: float, half: Array, context: nk.Context) -> None:
    """Write the even rows and columns of ``source``, blurred by ``sigma``, into ``half``."""
    for box in tiles(source.shape[1], source.shape[0]):
        context.check()
        recipes = blurs(source, box, 1, [sigma])
        _kernels.halve(recipes[0], scratch_rows(recipes), half, box)


def describe(planes: Array, extent: Box, keypoints: Array, root: bool) -> Array:
    """Return the descriptors of keypoints that are given in the planes' own pixels."""
    descriptors = np.empty((len(keypoints), DIMENSION), np.uint8)
    _kernels.describe(planes, extent.width, extent.height, keypoints, root, descriptors)
    return descriptors
