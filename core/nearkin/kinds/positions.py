"""Where a filter's points lie, in units of sigma."""

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, as_numbers
from nearkin.errors import InputError
from nearkin.record import Record

#: One sigma for all axes or channels, or one for each.
Sigma: TypeAlias = float | Sequence[float]

_JOINED_ROWS = 128
_APART = 32.0  # Points this many sigmas apart have no weight, even in single precision.
_FARTHEST = 1e9  # Within this, doubles still resolve a millionth of a sigma.


def as_scales(sigma: Sigma, name: str, count: int) -> Array:
    """Return the reciprocals, (count,), of a checked sigma. An infinite sigma gives 0."""
    sigmas = as_array(sigma, name, np.float64, infinite=True)
    if sigmas.shape not in ((), (count,)):
        raise InputError(f"{name} has shape {sigmas.shape}; wanted one number, or {count}")
    if not (sigmas > 0).all():
        raise InputError(f"{name} is {sigma!r}; wanted more than 0")
    return np.ones(count) / np.maximum(sigmas, 1e-300)


def _as_features(value: ArrayLike, name: str) -> Array:
    dtype = as_numbers(value, name).dtype
    if dtype.itemsize == 1 and dtype.kind in "bu":
        return as_array(value, name, np.uint8)
    return as_array(value, name, np.float32 if np.can_cast(dtype, np.float32) else np.float64)


@attrs.frozen(eq=False, repr=False)
class Positions(Record):
    """Points with features and, if they form a grid, a place on it.

    A point's position is its grid coordinates, last axis first, then its scaled features: for a
    photo, (x, y, r, g, b). Grid coordinates are never stored. Make one with :meth:`of` or
    :meth:`grid`.

    Attributes
    ----------
    features, scales
        (n, c) of uint8, float32 or float64, and (c,), which turns each feature into sigmas.
    shape
        How the n points are arranged, and so the leading shape of their values.
    steps, origin
        For each axis of a grid, the sigmas from one point to the next, and the first point's
        coordinate. Both are empty for scattered points.
    """

    features: Array
    scales: Array
    shape: tuple[int, ...]
    steps: tuple[float, ...] = ()
    origin: tuple[float, ...] = ()

    @classmethod
    def of(cls, positions: "Positions | ArrayLike", name: str = "positions") -> "Positions":
        """Return scattered points from an array in sigmas: (..., d), or (n,) for one dimension."""
        if isinstance(positions, Positions):
            return positions
        array = _as_features(positions, name)
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim < 2 or not array.shape[-1]:
            raise InputError(f"{name} has shape {array.shape}; wanted (n, d) with d of 1 or more")
        return cls(array.reshape(-1, array.shape[-1]), np.ones(array.shape[-1]), array.shape[:-1])

    @classmethod
    def grid(
        cls,
        shape: Sequence[int],
        sigma_space: Sigma,
        guide: ArrayLike | None = None,
        sigma_color: Sigma = 1.0,
    ) -> "Positions":
        """Return the pixels of an image or volume.

        Parameters
        ----------
        shape, sigma_space
            The grid's size, and the sigma along its axes, in pixels.
        guide, sigma_color
            Features of that shape, with or without channels last, and their sigma.

        Examples
        --------
        >>> Positions.grid((1, 2), 2, [[10, 40]], 10).columns().T.tolist()
        [[0.0, 0.0, 1.0], [0.5, 0.0, 4.0]]
        """
        sizes = tuple(as_array(shape, "shape", np.int64, ("axes",)).tolist())
        if not sizes or min(sizes) < 0:
            raise InputError(f"shape is {sizes}; wanted one or more sizes")
        steps = np.minimum(as_scales(sigma_space, "sigma_space", len(sizes)), _APART)
        features = np.empty((*sizes, 0), np.uint8) if guide is None else guide
        features = _as_features(features, "guide")
        if features.shape[: len(sizes)] != sizes or features.ndim > len(sizes) + 1:
            raise InputError(f"guide has shape {features.shape}; wanted {sizes}, then any channels")
        channels = math.prod(features.shape[len(sizes) :])
        scales = as_scales(sigma_color, "sigma_color", channels)
        features = features.reshape(math.prod(sizes), channels)
        return cls(features, scales, sizes, tuple(steps.tolist()), (0.0,) * len(sizes))

    def __len__(self) -> int:
        return len(self.features)

    @property
    def dimension(self) -> int:
        """The number of coordinates in a position."""
        return len(self.steps) + len(self.scales)

    def columns(self, start: int = 0, stop: int | None = None) -> Array:
        """Return the positions of a run of points, as float64 of shape (dimension, count)."""
        features = self.features[start:stop]
        columns = np.empty((self.dimension, len(features)))
        run = 1  # the points that share a coordinate on this axis
        for column, size, step, origin in zip(
            columns, self.shape[::-1], self.steps[::-1], self.origin[::-1]
        ):
            if len(features):
                _fill_axis(column, start, run, size, step, origin)
            run *= size
        np.multiply(features.T, self.scales[:, None], out=columns[len(self.steps) :])
        return columns

    def take(self, rows: Array) -> "Positions":
        """Return some of the points, as scattered ones."""
        axes = len(self.steps)
        dtype = np.result_type(self.features, "f4" if max(self.shape) < 1 << 14 else "f8")
        features = np.empty((len(rows), self.dimension), dtype)
        features[:, axes:] = self.features.take(rows, axis=0)
        for axis in range(axes):
            rows, index = np.divmod(rows, self.shape[-1 - axis])
            features[:, axis] = index
            features[:, axis] += self.origin[-1 - axis] / (self.steps[-1 - axis] or 1)
        scales = np.concatenate([self.steps[::-1], self.scales])
        return Positions(features, scales, (len(features),))

    @functools.cached_property
    def bounds(self) -> Array:
        """(2, dimension): numbers at or below, and at or above, every coordinate."""
        ends = np.zeros((2, len(self.scales)))
        if self.features.dtype == np.uint8:
            ends[1] = 255
        elif self.features.size:
            ends[:] = _reduced(np.minimum, self.features), _reduced(np.maximum, self.features)
        last = [o + step * (n - 1) for o, step, n in zip(self.origin, self.steps, self.shape)]
        with np.errstate(over="ignore"):
            return np.hstack([[self.origin[::-1], last[::-1]], ends * self.scales])


def _reduced(operation: np.ufunc, rows: Array) -> Array:
    """Reduce each column. Rows are first joined into long ones, on which NumPy is quicker."""
    whole = len(rows) - len(rows) % _JOINED_ROWS
    if whole:
        joined = operation.reduce(rows[:whole].reshape(whole // _JOINED_ROWS, -1))
        rows = np.concatenate([joined.reshape(_JOINED_ROWS, -1), rows[whole:]])
    return np.asarray(operation.reduce(rows))


def _fill_axis(column: Array, start: int, run: int, size: int, step: float, origin: float) -> None:
    """Write one grid coordinate of consecutive points, with no division for each of them."""
    first, skipped = divmod(start, run)
    count = (skipped + len(column) - 1) // run + 1
    line = (np.arange(first, first + min(count, size)) % size) * step + origin
    line = np.tile(line, -(-count // len(line)))[:count]
    if run > 1:
        edges = np.clip(np.arange(count + 1) * run - skipped, 0, len(column))
        line = np.repeat(line, np.diff(edges))
    column[:] = line


def drawn_together(*sets: Positions, farthest: float = _FARTHEST) -> list[Positions]:
    """Return sets of points with the same weights between them, all near enough to the origin.

    If a feature lies very far out, each empty stretch along it is cut to a harmless length.
    """
    if all(np.abs(points.bounds).max(initial=0) <= farthest for points in sets):
        return list(sets)
    if len({(len(points.steps), points.scales.tobytes()) for points in sets}) > 1:
        raise InputError(f"positions and queries lie over {_FARTHEST:g} sigmas out; centre them")
    features = np.concatenate([points.features for points in sets], dtype=np.float64)
    for column, scale in zip(features.T, sets[0].scales):
        order = np.argsort(column)
        with np.errstate(over="ignore"):
            gaps = np.minimum(np.diff(column[order] / 2) * scale, _APART / 2) * 2
        column[order] = np.concatenate([[0], np.cumsum(gaps)])[: len(column)]
    parts = np.split(features, np.cumsum([len(points) for points in sets])[:-1])
    ones = np.ones(features.shape[1])
    return [points.replace(features=part, scales=ones) for points, part in zip(sets, parts)]
