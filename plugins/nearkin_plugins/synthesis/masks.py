"""Growing and measuring masks, and sorting holes into groups that are filled apart."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.fields.patches import whole_patches
from nearkin_plugins.kernels.boxes import Box, bounds

_SMALL_GROUP = 1 << 16  # pixels
_SPARSE = 12  # A mask is sparse if it sets under one pixel in this many.


def window(box: Box) -> tuple[slice, slice]:
    """Return the index of a rectangle."""
    return slice(box.top, box.bottom), slice(box.left, box.right)


def union(a: Box, b: Box) -> Box:
    """Return the least rectangle that holds two."""
    return Box(
        min(a.left, b.left), min(a.top, b.top), max(a.right, b.right), max(a.bottom, b.bottom)
    )


def eroded(mask: Array, radius: int) -> Array:
    """Return the pixels with all of the mask around them. Beyond the border counts as set."""
    padded = np.ones((len(mask) + 2 * radius, mask.shape[1] + 2 * radius), bool)
    padded[radius : radius + len(mask), radius : radius + mask.shape[1]] = mask
    return whole_patches(padded, 2 * radius + 1)


def dilated(mask: Array, radius: int) -> Array:
    """Return the pixels within ``radius`` of the mask along both axes."""
    return ~eroded(~mask, radius)


def grown(mask: Array, radius: int) -> Array:
    """Return a mask widened along both axes, at a cost that follows its extent."""
    if radius >= max(mask.shape):
        return np.full(mask.shape, mask.any())
    result = np.zeros(mask.shape, bool)
    part = window(bounds(mask).grown(radius, mask.shape))
    result[part] = dilated(mask[part], radius)
    return result


def depth(mask: Array, most: int) -> Array:
    """Return how many steps, up to ``most``, lead from each pixel out of the mask."""
    steps = np.zeros(mask.shape, np.float32)
    for _ in range(most):
        steps += mask
        mask = eroded(mask, 1)
    return steps


def _runs(mask: Array, axis: int, gap: int) -> list[tuple[int, int]]:
    places = np.flatnonzero(mask.any(axis=1 - axis))
    breaks = np.flatnonzero(np.diff(places) > gap)
    return list(
        zip(places[np.r_[0, breaks + 1]].tolist(), (places[np.r_[breaks, -1]] + 1).tolist())
    )


def _halves(part: Array) -> list[Box]:
    """Return two pieces of a large and nearly empty mask, cut where it is thin; or else one."""
    height, width = part.shape
    whole = [Box(0, 0, width, height)]
    if part.size < max(_SMALL_GROUP, _SPARSE * int(np.count_nonzero(part))):
        return whole
    counts = np.count_nonzero(part, axis=int(height > width))
    middle = np.arange(len(counts) // 4, len(counts) * 3 // 4)
    cut = int(middle[(counts[middle] + np.abs(middle / len(counts) - 0.5)).argmin()])
    if int(counts[cut]) > max(64, min(height, width) // _SPARSE):
        return whole
    if height > width:
        return [Box(0, 0, width, cut), Box(0, cut, width, height)]
    return [Box(0, 0, cut, height), Box(cut, 0, width, height)]


def groups(mask: Array, gap: int) -> list[Box]:
    """Return rectangles that hold each pixel of a mask once, and not too much else.

    They are cut wherever over ``gap`` lines are clear, and along such things as a slanting wire.
    """
    whole = bounds(mask)
    pending, found = [whole] if whole.width else [], []
    while pending:
        box = pending.pop()
        part = mask[window(box)]
        pieces = [
            Box(left, top, right, bottom)
            for top, bottom in _runs(part, 0, gap)
            for left, right in _runs(part[top:bottom], 1, gap)
        ]
        if pieces == [within(box, box)] and len(pieces := _halves(part)) == 1:
            found.append(box)
        else:
            pending += [within(piece, Box(-box.left, -box.top, 0, 0)) for piece in pieces]
    return sorted(found)


def within(box: Box, frame: Box) -> Box:
    """Return a rectangle as seen from the corner of another."""
    left, top = frame.left, frame.top
    return Box(box.left - left, box.top - top, box.right - left, box.bottom - top)


def paste(image: Array, pixels: Array, mask: Array) -> None:
    """Copy pixels into an (H, W, C) image, where an (H, W) mask is set."""
    if mask.any():  # Broadcasting over a few channels is far slower than repeating the mask.
        np.copyto(image, pixels, where=mask[..., None].repeat(image.shape[2], axis=2))


def as_bytes(mask: Array) -> Array:
    """Return a mask as 0 and 255, which can be resized."""
    return mask.view(np.uint8) * np.uint8(255)
