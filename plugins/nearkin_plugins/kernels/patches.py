"""What patch solvers share: the growing field, and its division into tiles.

Kernels cimport ``patches.pxd``, which reads a :class:`PatchSearch` and holds the patch distance and
the rules of a :class:`~nearkin.PatchProblem`. They name a patch by its top-left corner.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from nearkin import Field, PatchProblem
from nearkin.arrays import Array

_SLACK = 64  # Kernels read whole vectors, so up to this many bytes past the last patch.
_MOST_BYTE_VALUES = 2**31 // 255**2  # Larger patches could overflow an integer sum.
_BAND = 32
# The work in one tile, in patch values compared: worth a thread, yet over in a tenth of a second.
_LEAST_WORK, _MOST_WORK = 4e6, 3e8


class Tile(NamedTuple):
    """A rectangle of patches, without its right and bottom edges."""

    left: int
    top: int
    right: int
    bottom: int


def bounds(mask: Array) -> Tile:
    """Return the least rectangle that holds all that is set in a 2-D mask."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return Tile(0, 0, 0, 0)
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return Tile(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)


def _with_slack(image: Array, dtype: type) -> Array:
    memory = np.empty(image.size + _SLACK, dtype)
    memory[image.size :] = 0
    copy: Array = memory[: image.size].reshape(image.shape)
    copy[...] = image
    return copy


def _kernel_images(problem: PatchProblem) -> tuple[Array, Array, float]:
    """Return both images as bytes, or as floats from 0 to 256, and the unit of their values."""
    images = problem.source, problem.target
    small = problem.patch_size**2 * problem.source.shape[2] <= _MOST_BYTE_VALUES
    if not all(image.size for image in images) or (
        small and all(image.dtype in (np.uint8, bool) for image in images)
    ):
        return _with_slack(images[0], np.uint8), _with_slack(images[1], np.uint8), 1.0
    low = min(float(image.min()) for image in images)
    high = max(float(image.max()) for image in images)
    exponent = math.frexp(high / 2 - low / 2)[1] - 7
    source, target = (
        _with_slack(np.ldexp(image - np.result_type(image, np.float32).type(low), -exponent), np.float32)
        for image in images
    )
    return source, target, 2.0**exponent


def _wanted_patches(mask: Array, half: int) -> Array:
    """Return which patches serve a pixel of the mask; the outermost serve the border too."""
    for _ in range(2):
        inner = mask[half : len(mask) - half].copy(order="K")
        inner[0] |= mask[:half].any(axis=0)
        inner[-1] |= mask[len(mask) - half :].any(axis=0)
        mask = inner.T
    return np.ascontiguousarray(mask)


def _cuts(low: int, high: int, size: int, staggered: bool) -> list[int]:
    if high - low <= size:
        return [low, high]
    return [low, *range(low + ((size + 1) // 2 if staggered else size), high, size), high]


class PatchSearch:
    """A patch problem as kernels read it, with the best matches so far.

    Attributes
    ----------
    offsets, costs
        (H, W, k, 2) and (H, W, k), best first. Costs are squared, and infinite in empty places.
    wanted, allowed
        None, or which patches of the source want a match and which of the target may be one.
    sources, targets
        The rectangles that hold those patches.
    """

    def __init__(self, problem: PatchProblem) -> None:
        self.problem = problem
        self.source, self.target, self._unit = _kernel_images(problem)
        size = problem.patch_size
        shape = (*self.source.shape[:2], problem.k or 1)
        self.offsets = np.zeros((*shape, 2), np.int32)
        self.costs = np.full(shape, np.inf, np.float32)
        self.wanted: Array | None = None
        self.allowed = problem.allowed
        self.allowed_rows = None if self.allowed is None else self.allowed.any(axis=1)
        self.sources, self.targets = (
            Tile(0, 0, max(image.shape[1] - size + 1, 0), max(image.shape[0] - size + 1, 0))
            for image in (self.source, self.target)
        )
        if self.allowed is not None:
            self.targets = bounds(self.allowed)
        if not all((*self.sources[2:], *self.targets[2:])):
            self.sources = Tile(0, 0, 0, 0)
        elif problem.source_mask is not None:
            self.wanted = _wanted_patches(problem.source_mask, size // 2)
            self.sources = bounds(self.wanted)

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to match, or nothing to match it with."""
        return self.sources.right == 0

    def tiles(self, tries: float, staggered: bool = False) -> list[Tile]:
        """Divide the source, for a kernel that compares each patch with about ``tries`` others.

        A kernel reads and writes matches within its tile alone, so threads cannot change the
        result. Staggering every other pass lets good matches cross the edges.
        """
        if self.is_empty:
            return []
        left, top, right, bottom = self.sources
        size, channels = self.problem.patch_size, self.source.shape[2]
        work = tries * (size * max(size * channels * self.source.itemsize, 32) + self.costs.shape[2])
        most = max(1, int(_MOST_WORK / work))
        rows = min(max(_BAND, int(_LEAST_WORK / work / (right - left))), math.isqrt(most))
        return [
            Tile(x, y, next_x, next_y)
            for y, next_y in itertools.pairwise(_cuts(top, bottom, rows, staggered))
            for x, next_x in itertools.pairwise(_cuts(left, right, most // rows, staggered))
        ]

    def field(self) -> Field:
        """Finish the search, and return its result."""
        offsets, costs, problem = self.offsets, self.costs, self.problem
        np.sqrt(costs, out=costs)
        if self._unit != 1:
            found = costs < np.inf
            costs[found] = np.minimum(costs[found] * np.float64(self._unit), np.finfo("f4").max)
        if not self.is_empty and problem.patch_size > 1:
            self._fill_borders(problem.patch_size // 2, problem.source_mask)
        if problem.k is None:
            offsets, costs = offsets[:, :, 0], costs[:, :, 0]
        return Field(offsets, costs, patch_size=problem.patch_size)

    def _fill_borders(self, half: int, mask: Array | None) -> None:
        for array in (self.offsets, self.costs):
            array[:half], array[-half:] = array[half], array[-half - 1]
            array[:, :half], array[:, -half:] = array[:, half, None], array[:, -half - 1, None]
        if mask is not None:
            near, far = slice(half + 1), slice(-half - 1, None)
            for strip in (near, far, (slice(None), near), (slice(None), far)):
                if mask[strip].any():
                    self.offsets[strip][~mask[strip]] = 0
                    self.costs[strip][~mask[strip]] = np.inf
