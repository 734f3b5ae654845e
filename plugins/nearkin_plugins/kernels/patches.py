"""What patch solvers share: the growing field, and its division into tiles.

Kernels read a :class:`PatchSearch` through ``patches.pxd``, and improve it through
``patch_rows.pxd``. They name a patch by its top-left corner.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import byte_bounds

from nearkin import Context, Field, PatchProblem, TooLargeError
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.kernels import _patches, patch_features
from nearkin_plugins.kernels.boxes import Box, bounds

MOST_COLUMNS = 1024  # in a tile
MOST_PIXELS = 1 << 29  # Kernels gather by 32-bit indices.

_SLACK = 128  # Kernels read whole vectors, so they pass the last patch.
_MOST_BYTE_VALUES = 2**31 // 255**2  # Larger patches could overflow an integer sum.
_VALUES_AT_ONCE = 1 << 22
_BAND = 32
# The work in one tile, in patch bytes compared: worth a thread, yet over in a tenth of a second.
_LEAST_WORK, _MOST_WORK = 8e6, 5e8


def empty_with_slack(shape: tuple[int, ...], dtype: type = np.uint8) -> Array:
    """Return room for an image. If it is of bytes, a search can read it without a copy."""
    memory: Array = np.empty(math.prod(shape) + _SLACK, dtype)
    memory[-_SLACK:] = 0
    return memory[:-_SLACK].reshape(shape)


def _has_slack(image: Array) -> bool:
    memory = image.base
    if not isinstance(memory, np.ndarray) or not memory.flags.c_contiguous:
        return False
    return byte_bounds(memory)[1] - byte_bounds(image)[1] >= _SLACK


def _with_slack(
    image: Array, dtype: type, context: Context, change: Callable[[Array], Array] = np.asarray
) -> Array:
    old, new = image.reshape(-1), empty_with_slack((image.size,), dtype)

    def copy(start: int, stop: int) -> None:
        new[start:stop] = change(old[start:stop])

    context.map_chunks(copy, image.size, _VALUES_AT_ONCE)
    return new.reshape(image.shape)


def _kernel_images(problem: PatchProblem, context: Context) -> tuple[Array, Array, float]:
    """Return both images as bytes, or as floats from 0 to 256, and the unit of their values."""
    images = problem.source, problem.target
    small = problem.patch_size**2 * problem.source.shape[2] <= _MOST_BYTE_VALUES
    if small and all(image.dtype in (np.uint8, bool) for image in images):
        source, target = (x if _has_slack(x) else _with_slack(x, np.uint8, context) for x in images)
        return source, target, 1.0
    low = min((float(image.min()) for image in images if image.size), default=0)
    high = max((float(image.max()) for image in images if image.size), default=0)
    exponent = math.frexp(high / 2 - low / 2)[1] - 7
    precise = np.result_type(*images, np.float32)

    def scaled(values: Array) -> Array:
        return np.asarray(np.ldexp(values, -exponent, dtype=precise) - math.ldexp(low, -exponent))

    source, target = (_with_slack(image, np.float32, context, scaled) for image in images)
    return source, target, 2.0**exponent


def _wanted_patches(mask: Array, half: int) -> Array:
    """Return which patches serve a pixel of the mask; the outermost serve the border too."""
    for _ in range(2):
        inner = mask[half : len(mask) - half].copy(order="K")
        inner[0] |= mask[:half].any(axis=0)
        inner[-1] |= mask[len(mask) - half :].any(axis=0)
        mask = inner.T
    return mask


def _cuts(low: int, high: int, most: int, staggered: bool) -> list[int]:
    size = math.ceil((high - low) / math.ceil((high - low) / most))
    shift = size // 2 if staggered and size < high - low else 0
    return [low, *range(low + size - shift, high, size), high]


class PatchSearch:
    """A patch problem as kernels read it, with the best matches so far.

    Attributes
    ----------
    dx, dy, costs
        (rows, k, columns and some to spare), best first. Costs are squared; they are infinite in
        empty places, and negative for patches that want no match.
    sources, targets
        The rectangles that hold the wanted and the allowed patches.
    source_features, target_features
        None until :meth:`describe`.
    """

    def __init__(self, problem: PatchProblem, context: Context) -> None:
        if problem.target[..., 0].size > MOST_PIXELS:
            raise TooLargeError(f"b has shape {problem.target.shape}; the limit is 2**29 pixels")
        self.problem = problem
        self.source, self.target, self._unit = _kernel_images(problem, context)
        self.source_features: Array | None = None
        self.target_features: Array | None = None
        size = problem.patch_size
        self.feature_scale = 0.999 * size**2 * self.source.shape[2] / patch_features.GAIN**2
        self.sources, self.targets = (
            Box(0, 0, max(image.shape[1] - size + 1, 0), max(image.shape[0] - size + 1, 0))
            for image in (self.source, self.target)
        )
        shape = (self.sources.height, problem.k or 1, self.sources.width + 16)
        self.dx, self.dy = np.zeros((2, *shape), np.int32)
        self.costs = aligned_empty(shape, np.float32)
        self.costs.fill(np.inf)
        self.allowed_rows = None
        if problem.allowed is not None:
            self.allowed_rows, self.targets = problem.allowed.any(axis=1), bounds(problem.allowed)
        if not all((*self.sources[2:], *self.targets[2:])):
            self.sources = Box(0, 0, 0, 0)
        elif problem.source_mask is not None:
            wanted = _wanted_patches(problem.source_mask, size // 2)
            np.copyto(self.costs[..., : self.sources.width], -1, where=~wanted[:, None])
            self.sources = bounds(wanted)

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to match, or nothing to match it with."""
        return self.sources.right == 0

    @property
    def widest_search(self) -> int:
        """The radius that spans all that a patch may match, from any of its matches."""
        radius = max(self.targets.width, self.targets.height)
        limits = self.problem.search_range
        return radius if limits is None else min(radius, 2 * max(limits))

    def describe(self, count: int, context: Context) -> None:
        """Give all patches ``count`` features, by which kernels rule out poor matches early."""
        transform = patch_features.fit(self.target, self.problem.patch_size, count)
        areas = (self.source, self.sources), (self.target, self.targets)
        require_memory(sum(2 * count * box.right * box.bottom for _, box in areas), "the features")
        features = [transform.empty(box.bottom, box.right) for _, box in areas]
        bands = [
            (image, 0, top, box.right, out[top:bottom])
            for (image, box), out in zip(areas, features)
            for top, bottom in itertools.pairwise(_cuts(0, box.bottom, self.band(box), False))
        ]
        context.map(lambda band: transform.describe(*band), bands)
        self.source_features, self.target_features = features

    def band(self, box: Box) -> int:
        """Return how many rows of patches to describe in one go."""
        return max(_BAND, (1 << 20) // (box.right * self.problem.patch_size * self.source.shape[2]))

    def tiles(self, tries: float, staggered: bool = False) -> list[Box]:
        """Divide the source, for a kernel that compares each patch with about ``tries`` others.

        A kernel uses the matches within its tile alone, so threads cannot change the result.
        Staggering every other pass lets good matches cross the edges.
        """
        if self.is_empty:
            return []
        left, top, right, bottom = self.sources
        size = self.problem.patch_size
        work = tries * (size * max(size * self.source[0, 0].nbytes, 32) + 16 * self.costs.shape[1])
        most = max(1, int(_MOST_WORK / work))
        rows = min(max(_BAND, int(_LEAST_WORK / work / (right - left))), math.isqrt(most))
        columns = min(most // rows, MOST_COLUMNS)
        return [
            Box(x, y, next_x, next_y)
            for y, next_y in itertools.pairwise(_cuts(top, bottom, rows, staggered))
            for x, next_x in itertools.pairwise(_cuts(left, right, columns, staggered))
        ]

    def field(self, context: Context) -> Field:
        """Return the result of the search."""
        problem = self.problem
        shape = (*self.source.shape[:2], self.costs.shape[1])
        if self.is_empty:
            offsets, costs = np.zeros((*shape, 2), np.int32), np.full(shape, np.inf, np.float32)
        else:
            offsets, costs = np.empty((*shape, 2), np.int32), np.empty(shape, np.float32)
            write = functools.partial(_patches.write_field, self, self._unit, offsets, costs)
            context.map_chunks(write, shape[0], max(1, (1 << 17) // costs[0].size))
        if problem.k is None:
            offsets, costs = offsets[:, :, 0], costs[:, :, 0]
        return Field(offsets, costs, patch_size=problem.patch_size)
