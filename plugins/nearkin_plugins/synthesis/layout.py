"""Where a photo's rows and columns go when it changes shape, before any patch is matched."""

from typing import NamedTuple, Self

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.synthesis.loop import Move

_SKETCH = 48  # Detail is judged on a copy of this side, in which texture no longer shows.


class Layout(NamedTuple):
    """Where the edges between a photo's rows, and between its columns, lie in a canvas."""

    rows: Array
    columns: Array

    @classmethod
    def even(cls, shape: tuple[int, ...]) -> Self:
        """Return the layout of the photo itself."""
        return cls(np.arange(shape[0] + 1.0), np.arange(shape[1] + 1.0))

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the canvas."""
        return round(self.rows[-1]), round(self.columns[-1])

    def towards(self, other: Self, share: float) -> Self:
        """Return the layout that is a share of the way to another."""
        return type(self)(*(own + share * (later - own) for own, later in zip(self, other)))

    def fitted(self, scale: float) -> Self:
        """Return the layout at about a scale, with a whole number of rows and columns."""
        return type(self)(*(edges * (round(edges[-1] * scale) / edges[-1]) for edges in self))

    def move_to(self, other: Self) -> Move:
        """Return where this canvas's rows and columns lie in another's."""
        rows, columns = (
            np.interp(np.arange(count) + 0.5, own, later) - 0.5
            for count, own, later in zip(self.shape, self, other)
        )
        return rows, columns


def _widths(detail: Array, size: int) -> Array:
    """Return widths for some lines that add up to a size. The plainest change most."""
    give = (detail / detail.mean() + 0.1) ** -3
    give /= give.mean()
    if size >= len(detail):
        return np.asarray(1 + give * (size / len(detail) - 1))
    low, high = 0.0, 64.0
    for _ in range(20):
        squeeze = (low + high) / 2
        widths = np.exp(-squeeze * give) + 1e-6
        low, high = (squeeze, high) if widths.sum() > size else (low, squeeze)
    return np.asarray(widths * (size / widths.sum()))


def _edges(detail: Array, protected: Array, size: int, name: str) -> Array:
    count, kept = len(detail), int(np.count_nonzero(protected))
    widths = np.ones(count)
    if size != count:
        if kept >= min(size, count):
            raise nk.InputError(
                f"protect spans {kept} pixels of the {name}, which goes from {count} to {size}; "
                "wanted less than both"
            )
        widths[~protected] = _widths(detail[~protected], size - kept)
    return np.concatenate([[0], widths.cumsum()])


def plan(guide: Array, protect: Array, remove: Array | None, shape: tuple[int, int]) -> Layout:
    """Return a layout of a shape, in which the lines that cross ``protect`` keep their size."""
    sketch = resize(guide, (_SKETCH, _SKETCH))[..., :3].astype(np.float32)
    # The inside of an object may be plain too, but it is seldom the colour of the background.
    oddness = np.abs(sketch - np.median(sketch, axis=(0, 1))) / 2
    edges = []
    for axis, name in enumerate(("height", "width")):
        steps = np.abs(np.diff(sketch, axis=axis, prepend=sketch.take([0], axis)))
        profile = resize((steps + oddness).mean(axis=(1 - axis, 2))[None], (1, _SKETCH // 3))
        detail = resize(profile, (1, guide.shape[axis]))[0].astype(np.float64) + 1
        if remove is not None and shape[axis] < guide.shape[axis]:
            detail[remove.any(axis=1 - axis)] /= 2
        edges.append(_edges(detail, np.asarray(protect.any(axis=1 - axis)), shape[axis], name))
    return Layout(*edges)
