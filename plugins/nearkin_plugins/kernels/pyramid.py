"""Resizing and image pyramids, for any number of channels.

The filter is a triangle, widened when shrinking so that nothing aliases: enlarging is bilinear, and
halving weighs four pixels 1, 3, 3, 1. The outer edges of the two images coincide, so position x
becomes ``(x + 0.5) * new_width / width - 0.5``. Bytes stay bytes; all else becomes float32.
"""

import functools
import math

import numpy as np

from nearkin import Context
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels import _resize

_VALUES_AT_ONCE = 1 << 19
_SLACK = 16  # The lanes of the widest vector.


@functools.lru_cache(maxsize=64)
def _taps(old: int, new: int, channels: int) -> tuple[Array, Array]:
    """Return the first value that each output value reads, and its weights as (taps, values)."""
    reach = max(old / new, 1.0)
    centres = (np.arange(new) + 0.5) * (old / new) - 0.5
    first = np.floor(centres - reach) + 1
    count = min(old, int((np.ceil(centres + reach) - first).max()))
    first = first.clip(0, old - count)
    weights = np.maximum(reach - np.abs(first + np.arange(count)[:, None] - centres), 0)
    weights = (weights / weights.sum(axis=0)).repeat(channels, axis=1)
    starts = (first[:, None] * channels + np.arange(channels)).ravel()
    return (
        np.pad(starts.astype(np.int32), (0, _SLACK)),
        np.pad(weights.astype(np.float32), ((0, 0), (0, _SLACK))),
    )


def resize(
    image: Array, shape: tuple[int, ...], context: Context | None = None, out: Array | None = None
) -> Array:
    """Return a non-empty (H, W) or (H, W, C) image with the height and width ``shape[:2]``.

    It is written to ``out``, if given, which is contiguous and has the shape and dtype to match.

    Examples
    --------
    >>> resize(np.array([[0, 80]], np.uint8), (1, 4)).tolist()
    [[0, 20, 60, 80]]
    """
    image = np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)
    height, width = shape[:2]
    if image.shape[:2] == (height, width) and out is None:
        return image
    channels = math.prod(image.shape[2:])
    require_memory(height * width * channels * image.itemsize, "the resized image")
    resized = np.empty((height, width, *image.shape[2:]), image.dtype) if out is None else out
    down, across = _taps(image.shape[0], height, 1), _taps(image.shape[1], width, channels)

    def resize_rows(start: int, stop: int) -> None:
        line = np.empty(image[0].size, np.float32)
        _resize.resize_rows(image, resized, channels, *down, *across, line, start, stop)

    rows = max(1, _VALUES_AT_ONCE * height // max(image.size, resized.size))
    (context or Context(threads=1)).map_chunks(resize_rows, height, rows)
    return resized


def level_shapes(
    shape: tuple[int, ...], levels: int | None = None, smallest: int = 1, ratio: float = 0.5
) -> list[tuple[int, int]]:
    """Return the (height, width) of each level of a pyramid, from ``shape`` itself downwards.

    Each is ``ratio`` times the one before, rounded up. There are at most ``levels``, and none
    after the first has a side under ``smallest``.
    """
    shapes = [(shape[0], shape[1])]
    while levels is None or len(shapes) < levels:
        smaller = math.ceil(shapes[-1][0] * ratio), math.ceil(shapes[-1][1] * ratio)
        if min(smaller) < smallest or smaller == shapes[-1]:
            break
        shapes.append(smaller)
    return shapes


def pyramid(
    image: Array,
    levels: int | None = None,
    smallest: int = 1,
    ratio: float = 0.5,
    context: Context | None = None,
) -> list[Array]:
    """Return the image at each of its :func:`level_shapes`, the finest first."""
    images: list[Array] = []
    for shape in level_shapes(image.shape, levels, smallest, ratio):
        images.append(resize(images[-1] if images else image, shape, context))
    return images
