"""The MRF of one view: its matching costs, and the weights of its edges."""

from typing import NamedTuple, Self

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty
from nearkin_plugins.stereo import _kernels

_PLANES = 5
# A window that is low and wide survives floors, whose disparity changes from row to row.
_CENSUS = [(y, x) for y in range(3) for x in range(5) if (y, x) != (1, 2)]
# A neighbour counts as darker only by more than noise: this many sixteenths of a grey level.
_NOISE = 12

# Tables over the step in colour between two neighbours: the share of its smoothed cost that one
# hands to the next, in 15 bits, and what each unit of disparity between them costs.
_STEPS = np.arange(256)
_SHARES = (0.62 * 2**15 * np.exp(-_STEPS / 30)).astype(np.int16)
_WEIGHTS = 10 + 33 * np.exp(-_STEPS / 12)
_LARGEST_JUMP = 4
_COSTS_AT_ONCE = 1 << 24


class View(NamedTuple):
    """What matching needs of a photo.

    Attributes
    ----------
    planes
        int16 (H, 5, W): three colours, the slope of the brightness, and the census bits.
    across, down
        The largest step in any colour to the next pixel: (H, W - 1) and (H - 1, W).
    """

    planes: Array
    across: Array
    down: Array

    @classmethod
    def of(cls, pixels: Array) -> Self:
        """Return the view of (H, W, 1) or (H, W, 3) bytes."""
        height, width = pixels.shape[:2]
        planes = np.empty((height, _PLANES, width), np.int16)
        colours = planes[:, :3]
        colours[:] = pixels.transpose(0, 2, 1)
        grey = np.pad(colours[:, 0] + 2 * colours[:, 1] + colours[:, 2], ((1, 1), (3, 3)), "edge")
        planes[:, 3] = grey[1:-1, 4:-2] - grey[1:-1, 2:-4]
        # Some cameras' columns alternate in gain, which this blur cancels.
        grey = grey[:, 2:] + grey[:, :-2] + 2 * grey[:, 1:-1]
        threshold, census = grey[1:-1, 2:-2] - _NOISE, np.zeros((height, width), np.int16)
        for y, x in _CENSUS:
            census += census
            census += grey[y : y + height, x : x + width] < threshold
        planes[:, 4] = census
        return cls(planes, *(abs(np.diff(colours, axis=axis)).max(axis=1) for axis in (2, 0)))

    def mirrored(self) -> Self:
        """Return this view from right to left, for matching with another such."""
        return type(self)(*(part[..., ::-1] for part in self))


class Volume:
    """The memory in which the kernels work out the costs; volume.pxi describes it."""

    def __init__(self, own: View, other: View, lowest: int, count: int) -> None:
        height, _, self.width = own.planes.shape
        self.lowest, self.count = lowest, count
        self.stride = count + -count % _kernels.lanes()
        self.own = np.ascontiguousarray(own.planes)
        # Rising disparities read the other view from right to left.
        self.others = np.zeros((height, _PLANES, self.width + self.stride), np.int16)
        inside = other.planes[..., ::-1][..., max(lowest, 0) :]
        place = self.others[..., max(-lowest, 0) :]
        place[..., : inside.shape[2]] = inside[..., : place.shape[2]]
        self.across = np.pad(_SHARES.take(own.across), ((0, 0), (1, 0)))
        self.down = np.pad(_SHARES.take(own.down), ((1, 1), (0, 0)))
        self.line, self.runs = aligned_empty((2, self.width, self.stride), np.int16)
        self.runs[:] = 0
        self.memory = np.empty(height * self.width * count + 64, np.uint8)


def matching_costs(own: View, other: View, lowest: int, count: int, context: nk.Context) -> Array:
    """Return uint8 (H, W, count): the cost of each disparity from ``lowest`` up."""
    volume, (height, _, width) = Volume(own, other, lowest, count), own.planes.shape
    rows = max(1, _COSTS_AT_ONCE // (width * count))
    starts = range(0, height, rows)
    for kernel, order in ((_kernels.descend, starts), (_kernels.ascend, starts[::-1])):
        for start in order:
            context.check()
            kernel(volume, start, min(start + rows, height))
    return volume.memory[: height * width * count].reshape(height, width, count)


def model(own: View, costs: Array, smoothness: float) -> nk.MRF:
    """Return the grid in which depth changes most cheaply where colour does."""
    weights = np.rint(smoothness * _WEIGHTS)  # Whole costs let a solver use fixed point.
    return nk.MRF.grid(
        costs,
        nk.Truncated(1, _LARGEST_JUMP),
        horizontal=weights.take(own.across),
        vertical=weights.take(own.down),
    )
