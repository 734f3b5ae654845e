"""Rectangles of pixels."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array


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

    def grown(self, halo: int, shape: tuple[int, ...]) -> "Box":
        """Return this box with a halo, as far as an image of the given shape goes."""
        height, width = shape[:2]
        left, top = max(self.left - halo, 0), max(self.top - halo, 0)
        return Box(left, top, min(self.right + halo, width), min(self.bottom + halo, height))


def bounds(mask: Array) -> Box:
    """Return the least rectangle that holds all that is set in a 2-D mask."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return Box(0, 0, 0, 0)
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return Box(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)
