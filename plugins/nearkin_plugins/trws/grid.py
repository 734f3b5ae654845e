"""TRW-S on grids with truncated linear or quadratic costs, with a pixel in each SIMD lane.

The image is cut into as many horizontal strips as a vector has lanes, and each strip runs one
column behind the strip above. A *cell* is one vector of pixels: in step t and row r, lane k holds
pixel (x, y) = (t - k, k * rows + r). Visiting the cells in order gives each pixel its left and
upper neighbours first, so the messages are exactly those of a raster scan, while no operation
crosses lanes and memory is read straight through.

``unary`` is (steps, rows, L, lanes), and ``across`` and ``down`` hold the messages on each cell's
left and upper edges likewise. The edges between strips are in ``seams``, which the strip above
reads one lane along. Pixels outside the image have no costs, and their edges no weight.
"""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from nearkin.arrays import Array, aligned_empty, aligned_zeros, require_memory
from nearkin.context import Context
from nearkin.kinds.mrf import MRF, Truncated
from nearkin_plugins.kernels.mrf.huge import HUGE
from nearkin_plugins.kernels.mrf.network import radius_of
from nearkin_plugins.trws import _real, _whole

# A belief holds four messages and a unary cost, capped at four edges' worth; two more edges' worth
# may be added on the way. So with no edge's cost above this, nothing overflows 16 bits.
_LARGEST_EDGE = 3200
# Fixed point is used only if it holds every cost exactly, with this many steps to each unit.
_GRAIN = 8
_WIDEST_WINDOW = 64
_MOST_LABELS = 1 << 14
_COSTS_AT_ONCE = 1 << 23


def suits(model: MRF) -> bool:
    """Return whether a model is a grid, and no chain, with costs that these kernels take."""
    costs = model.pairwise
    if not isinstance(costs, Truncated) or min(model.grid_shape or [0]) < 2:
        return False
    if not 1 < model.label_count <= _MOST_LABELS or model.weights.min() < 0:
        return False
    profile = costs.profile(model.label_count)
    if not 1e-30 < model.weights.max() * min(profile[-1], 1e200) < HUGE:
        return False
    radius = radius_of(profile)
    return radius == 0 or costs.power == 1 or (costs.power == 2 and radius <= _WIDEST_WINDOW)


class Grid:
    """The messages on a grid.

    Attributes
    ----------
    floor
        The sum of each site's least unary cost.
    labels, energy
        The best labelling decoded so far, (n,).
    work
        Roughly the nanoseconds in a sweep.
    """

    def __init__(self, model: MRF, context: Context, fixed_point: bool = True) -> None:
        assert isinstance(model.pairwise, Truncated)
        self.context, self.shape, self.label_count = context, model.shape, model.label_count
        profile = model.pairwise.profile(self.label_count)
        self.radius = radius_of(profile)
        self.squared = model.pairwise.power == 2 and self.radius > 0
        self.cap = float(profile[-1] / profile[1])
        self.row = np.empty(self.label_count)
        self.labels, self.energy = np.zeros(len(model.unary), np.int32), math.inf
        self.work = model.unary.size // 2 + 20_000

        steps = model.weights * profile[1]
        self.scale = 2.0 ** math.floor(math.log2(_LARGEST_EDGE / (steps.max() * self.cap)))
        steps *= self.scale
        grains = steps / _GRAIN
        fits = self.cap.is_integer() and np.array_equal(grains, np.rint(grains))
        fits &= model.unary.dtype.kind == "f" or self.scale >= _GRAIN
        weights = model.replace(weights=steps).grid_weights()
        if fixed_point and fits:
            self.cap = int(self.cap)
        if not (fixed_point and fits and self._pack(model, weights, _whole, np.int16)):
            self._pack(model, weights, _real, np.float32)

    def _pack(
        self, model: MRF, weights: tuple[Array, Array], kernels: ModuleType, dtype: type
    ) -> bool:
        """Lay the costs out in one type, and return whether it holds them."""
        self.kernels, lanes = kernels, kernels.lanes()
        self.rows, steps = -(-self.shape[0] // lanes), self.shape[1] + lanes - 1
        size, cells = self.label_count * lanes, (steps + 1) * self.rows
        need = (3 * size + 5 * lanes) * cells * np.dtype(dtype).itemsize
        require_memory(need + model.unary.nbytes, "the messages")
        self.far = 9 * _LARGEST_EDGE
        self.unary, self.across, self.down = (
            aligned_zeros([cells * size], dtype) for _ in range(3)
        )
        self.seams = aligned_zeros([(steps + 1) * (size + lanes)], dtype)
        self.weights = aligned_zeros([4 * cells * lanes], dtype)
        self.chosen = aligned_zeros([(cells + 1) * lanes], dtype)
        self.tile = aligned_zeros([lanes, self.label_count + -self.label_count % lanes], dtype)
        self.room = aligned_empty([2 * size + 3 * self.radius * lanes], dtype)
        self.room[:] = self.far
        chunk = max(1, _COSTS_AT_ONCE // (self.rows * size))
        self.chunks = [(first, min(first + chunk, steps)) for first in range(0, steps, chunk)]

        unary = model.unary.astype(np.float64) if model.unary.dtype == np.int64 else model.unary
        self.floor = 0.0
        for chunk_range in self.chunks:
            self.context.check()
            floor = kernels.pack(self, unary, *weights, self.scale, _GRAIN, *chunk_range)
            if floor is None:
                return False
            self.floor += floor
        return True

    @property
    def message_bytes(self) -> int:
        """The size of the messages."""
        return self.across.nbytes + self.down.nbytes + self.seams.nbytes

    def _in_chunks(
        self, kernel: Callable[..., float | None], *arguments: float, step: int = 1
    ) -> float:
        total = 0.0
        for chunk in self.chunks[::step]:
            self.context.check()
            total += kernel(self, *arguments, *chunk) or 0
        return total

    def sweep(self, hardness: float) -> float:
        """Run one round. At a hardness of 0, return a lower bound."""
        share = (1 + hardness) / 2
        self._in_chunks(self.kernels.forward, share)
        bound = self._in_chunks(self.kernels.backward, share, step=-1)
        if self.kernels is _real:  # Allow for rounding.
            bound -= 1e-6 * abs(bound)
        return self.floor + bound / self.scale

    def decode(self) -> None:
        """Label the sites from the messages, and keep the labels if they are the best so far."""
        energy = self.floor + self._in_chunks(self.kernels.decode) / self.scale
        if energy <= self.energy:
            self.energy = energy
            self.kernels.unpack(self, self.labels)
