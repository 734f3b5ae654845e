"""Growing and measuring masks, and sorting holes into groups that are filled apart."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.fields.patches import whole_patches
from nearkin_plugins.kernels.patches import Tile, bounds


def window(box: Tile) -> tuple[slice, slice]:
    """Return the index of a rectangle."""
    return slice(box.top, box.bottom), slice(box.left, box.right)


def widened(box: Tile, margin: int, shape: tuple[int, ...]) -> Tile:
    """Return a rectangle with a margin, as far as that lies within an image."""
    return Tile(
        max(box.left - margin, 0),
        max(box.top - margin, 0),
        min(box.right + margin, shape[1]),
        min(box.bottom + margin, shape[0]),
    )


def union(a: Tile, b: Tile) -> Tile:
    """Return the least rectangle that holds two."""
    return Tile(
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
    part = window(widened(bounds(mask), radius, mask.shape))
    result[part] = dilated(mask[part], radius)
    return result


def depth(mask: Array, most: int) -> Array:
    """Return how many steps, up to ``most``, lead from each pixel out of the mask."""
    steps = np.zeros(mask.shape, np.float32)
    for _ in range(most):
        steps += mask
        mask = eroded(mask, 1)
    return steps


def _runs(flags: Array, gap: int) -> list[tuple[int, int]]:
    places = np.flatnonzero(flags)
    breaks = np.flatnonzero(np.diff(places) > gap)
    return list(
        zip(places[np.r_[0, breaks + 1]].tolist(), (places[np.r_[breaks, -1]] + 1).tolist())
    )


def groups(mask: Array, gap: int) -> list[Tile]:
    """Return rectangles that hold all of a mask, cut wherever over ``gap`` lines are clear."""
    whole = bounds(mask)
    pending, found = [whole] if whole.width else [], []
    while pending:
        box = pending.pop()
        part = mask[window(box)]
        pieces = [
            Tile(box.left + left, box.top + top, box.left + right, box.top + bottom)
            for top, bottom in _runs(part.any(axis=1), gap)
            for left, right in _runs(part[top:bottom].any(axis=0), gap)
        ]
        if pieces == [box]:
            found.append(box)
        else:
            pending += pieces
    return sorted(found)


def within(box: Tile, frame: Tile) -> Tile:
    """Return a rectangle as seen from the corner of another."""
    left, top = frame.left, frame.top
    return Tile(box.left - left, box.top - top, box.right - left, box.bottom - top)


def paste(image: Array, pixels: Array, mask: Array) -> None:
    """Copy pixels into an (H, W, C) image, where an (H, W) mask is set."""
    if mask.any():  # Broadcasting over a few channels is far slower than repeating the mask.
        np.copyto(image, pixels, where=mask[..., None].repeat(image.shape[2], axis=2))
