"""Sums over a window of a grid, which is treated as a volume of (depth, height, width)."""

import itertools
import math

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.exact_filter import Exact, Window, _kernels, reaches, tight_radius

_TAPS_AT_ONCE = 1 << 27
_ROW_SLACK = 32  # floats, for the widest pair of vectors
_STRIP_FLOATS = 2048


@attrs.frozen(eq=False, repr=False)
class Windows(nk.Filter):
    """A filter on a grid with features.

    Attributes
    ----------
    shape, steps, reach
        For each of three axes: the grid's size, its spacing in sigmas, and the window's half-width.
    """

    shape: tuple[int, ...]
    steps: tuple[float, ...]
    reach: tuple[int, ...]
    radius: float
    precise: bool

    def sums(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted sums."""
        self._filter(values, out, False, context)

    def means(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted means."""
        self._filter(values, out, True, context)

    def _filter(self, values: Array, out: Array, normalize: bool, context: nk.Context) -> None:
        features, scales = self.problem.positions.features, self.problem.positions.scales
        # Where the values are the features, the differences between them serve twice.
        own = (
            normalize
            and not self.precise
            and values.shape == features.shape
            and values.shape[1] in (1, 3)
            and values.ctypes.data == features.ctypes.data
            and values.dtype == features.dtype
            and scales.min() > 1e-9
        )
        require_memory(60 * math.prod(2 * r + 1 for r in self.reach), "the window")
        axes = np.ix_(*(np.arange(-reach, reach + 1) for reach in self.reach))
        squared = sum((axis * step) ** 2 for axis, step in zip(axes, self.steps))
        inside = squared <= self.radius**2
        planes = len(scales) + (0 if own else values.shape[1])
        tile = self._tile(int(np.sum(inside)) * planes)
        depth, height, width = (size + 2 * reach for size, reach in zip(tile, self.reach))
        staged = planes, depth, height, width + _ROW_SLACK
        offsets = ((axes[0] * height + axes[1]) * staged[3] + axes[2])[inside]
        exponents = np.asarray(-0.5 * squared, np.float32)[inside]
        require_memory(4 * math.prod(staged) * context.workers, "the window")

        def run(corner: tuple[int, ...]) -> None:
            size = [min(t, n - at) for t, n, at in zip(tile, self.shape, corner)]
            _kernels.window(
                np.array([self.shape, corner, size, self.reach], np.int64),
                (features, scales, None if own else values),
                (offsets, exponents, self.precise),
                aligned_empty(staged, np.float32),
                aligned_empty((len(offsets), _kernels.LANES), np.float32),
                aligned_empty((values.shape[1], tile[2] + _ROW_SLACK), np.float32),
                normalize,
                out,
            )

        corners = itertools.product(*(range(0, n, t) for n, t in zip(self.shape, tile)))
        context.map(run, list(corners), "Filtering")

    def _tile(self, taps: int) -> list[int]:
        """Return the size of the box that one call filters."""
        flat = self.shape[1] == 1
        tile = [min(n, t) for n, t in zip(self.shape, (16, 64, 1 << 14 if flat else 384))]
        while math.prod(tile) * taps > _TAPS_AT_ONCE and math.prod(tile) > _ROW_SLACK:
            longest = int(np.argmax([tile[0], tile[1], tile[2] / _ROW_SLACK]))
            tile[longest] = (tile[longest] + 1) // 2
        return tile


@attrs.frozen(eq=False, repr=False)
class Separable(nk.Filter):
    """A filter on a grid without features: one pass along each axis, with these taps."""

    shape: tuple[int, ...]
    taps: tuple[Array, ...]

    def sums(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted sums."""
        depth, height, width = self.shape
        if depth > 1:
            layers = values.reshape(1, depth, -1, 1)
            values = np.empty_like(values)
            single = np.ones(1, np.float32)
            _blur_planes(layers, self.taps[0], single, values.reshape(layers.shape), context)
        planes = values.reshape(depth, height, width, -1)
        _blur_planes(planes, self.taps[1], self.taps[2], out.reshape(planes.shape), context)


def _blur_planes(
    planes: Array, down: Array, across: Array, out: Array, context: nk.Context
) -> None:
    """Blur (planes, height, width, channels), in strips narrow enough to stay in the cache."""
    count, height, width, channels = planes.shape
    strip = min(width, max(_STRIP_FLOATS // channels, 4 * len(across)))
    strip = min(strip, max(1, _TAPS_AT_ONCE // (len(across) * channels)))
    band = 4 * max(1, min(64, _TAPS_AT_ONCE // (strip * channels * (len(down) + len(across)))))
    # The rows that a kernel call sums together need the taps padded with zeros.
    down = np.concatenate([np.zeros(3, np.float32), down, np.zeros(3, np.float32)])

    def run(corner: tuple[int, int, int]) -> None:
        plane, top, left = corner
        rows = aligned_empty((4, (strip + len(across)) * channels + 2 * _ROW_SLACK), np.float32)
        box = top, min(top + band, height), left, min(left + strip, width)
        _kernels.blur(planes[plane], down, across, *box, rows, out[plane])

    corners = itertools.product(range(count), range(0, height, band), range(0, width, strip))
    context.map(run, list(corners))


def build(problem: nk.FilterProblem, options: Exact | Window, context: nk.Context) -> nk.Filter:
    """Return the sum over windows."""
    grid = problem.positions
    missing = 3 - len(grid.shape)
    shape = (1,) * missing + grid.shape
    steps = (1.0,) * missing + grid.steps
    radius = min(options.radius or tight_radius(problem), 1e100)
    reach = (0,) * missing + tuple(reaches(problem, radius))
    if len(grid.scales):
        return Windows(problem, shape, steps, reach, radius, isinstance(options, Exact))
    offsets = (np.arange(-r, r + 1) * step for r, step in zip(reach, steps))
    return Separable(problem, shape, tuple(np.exp(-0.5 * x**2).astype(np.float32) for x in offsets))
