"""Filters a large image part by part, so that memory stays bounded at any sigma.

A part is a box in position space, filtered with a margin of points around it. Boxes are halved
until a lattice over one would be small: along the grid while that is long, then along the colours.
"""

import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.images import to_dtype
from nearkin.kinds.positions import Positions
from nearkin_plugins.kernels.crowding import census
from nearkin_plugins.kernels.pyramid import resize

Box = tuple[slice, ...]
Part = tuple[Array, Array]  # the rows of some points, and which of them lie inside the margin

MARGIN = 3.5  # sigmas
_MOST_VERTICES = 3e6
_MOST_BYTES = 6e8  # for the points of one part
_ROWS_AT_ONCE = 1 << 20
_SAMPLE = 1 << 18
_ENDS_SAMPLE = 1 << 14
_CELL = 2.0  # sigmas
_VERTICES_PER_CELL = 4
_CHEAP_SPLIT = 80.0  # sigmas; below this, margins cost more than a look at a sample
_SHORTEST_SPLIT = 24.0  # sigmas; below this, margins would be most of the work


def _is_small(count: int, extents: Array, pixel_bytes: int) -> bool:
    """Judge by the vertices that points could touch, whatever their colours."""
    cells = math.prod(min(extent + 2, 1e9) for extent in extents.tolist())
    vertices = min(5 * count, cells / 3)
    point_bytes = 4 * (len(extents) + 1) + 4 * pixel_bytes  # its simplex, and copies of its values
    return count * point_bytes <= _MOST_BYTES and vertices <= _MOST_VERTICES


def _has_few_vertices(points: Positions, total: int) -> bool:
    """Judge `total` points by a sample. Those alone in their cell tell what the rest would add."""
    count = min(len(points), _SAMPLE)
    occupied, alone = census(points, count, _CELL)
    return _VERTICES_PER_CELL * (occupied + alone * (total / count - 1)) <= _MOST_VERTICES


@attrs.frozen
class Parts:
    """One job. All arrays have their channels last.

    Attributes
    ----------
    values, samples
        What to filter, and the guide at that size.
    guide, out
        The guide at the size of the result, and the result.
    units
        Holds the steps of the guide's grid, and the scales of its channels.
    """

    values: Array
    samples: Array
    guide: Array
    units: Positions
    method: dict[str, Any]
    out: Array
    context: nk.Context

    @property
    def _pixel_bytes(self) -> int:
        channels: int = self.values.shape[-1]
        return channels * (1 if self.values.dtype == np.uint8 else max(self.values.itemsize, 4))

    def run(self) -> None:
        """Fill ``out``."""
        whole = tuple(slice(0, size) for size in self.out.shape[:-1])
        ends = (0, 255) if self.guide.dtype == np.uint8 else (self.guide.min(), self.guide.max())
        with np.errstate(over="ignore"):
            colours = (float(ends[1]) / 2 - float(ends[0]) / 2) * self.units.scales * 2
        for box, is_small in self._boxes(whole, colours):
            if self.samples is not self.guide:
                self._upsample(box)
            elif is_small or colours.max() < _SHORTEST_SPLIT or self._has_few_vertices(box):
                self._filter(box)
            else:
                self._filter_by_colour(box)

    def _boxes(self, box: Box, colours: Array) -> Iterator[tuple[Box, bool]]:
        sizes = np.array([side.stop - side.start for side in box])
        extents = sizes * self.units.steps
        count = math.prod(side.stop - side.start for side in self._with_margin(box, self.guide))
        is_small = _is_small(count, np.concatenate([extents, colours]), self._pixel_bytes)
        axis = int(np.argmax(extents * (sizes > 1)))
        if not is_small and extents[axis] < _CHEAP_SPLIT:
            fits = _is_small(count, np.zeros(len(box) + len(colours)), self._pixel_bytes)
            is_small = fits and self._has_few_vertices(box)
        if is_small or extents[axis] < _SHORTEST_SPLIT or sizes[axis] == 1:
            yield box, is_small
            return
        middle = (box[axis].start + box[axis].stop) // 2
        for half in slice(box[axis].start, middle), slice(middle, box[axis].stop):
            yield from self._boxes((*box[:axis], half, *box[axis + 1 :]), colours)

    def _has_few_vertices(self, box: Box) -> bool:
        points = self._positions(self._with_margin(box, self.guide), self.guide)
        return _has_few_vertices(points, len(points))

    def _with_margin(self, box: Box, array: Array) -> Box:
        """Return the box of ``array``, at either size, that has weight in a box of the result."""
        sides = []
        for side, step, full, size in zip(box, self.units.steps, self.out.shape, array.shape):
            margin = MARGIN / step if step * full > MARGIN else full
            start, stop = (side.start - margin) * size / full, (side.stop + margin) * size / full
            sides.append(slice(max(math.floor(start), 0), min(math.ceil(stop), size)))
        return tuple(sides)

    def _positions(self, box: Box, guide: Array) -> Positions:
        """Return the points in a box of the guide, at either size, in the frame of the result."""
        part = guide[box]
        spacing = np.divide(self.out.shape[:-1], guide.shape[:-1])
        first = (np.array([side.start for side in box]) + 0.5) * spacing - 0.5
        return Positions.grid(part.shape[:-1], 1, part).replace(
            scales=self.units.scales,
            steps=tuple((spacing * self.units.steps).tolist()),
            origin=tuple((first * self.units.steps).tolist()),
        )

    def _means(self, values: Array, positions: Positions, queries: Positions | None) -> Array:
        context = self.context
        # Values that are the features themselves add little work.
        channels = 1 if self.values is self.guide else values.shape[-1] + 1
        built = nk.build_filter(
            positions, queries=queries, channels=channels, method=self.method, context=context
        )
        rows = values.reshape(len(positions), -1)
        if rows.dtype != np.uint8:
            return built.apply(rows, context=context)
        means = np.empty((len(built.problem.readout), rows.shape[1]), np.uint8)
        built.means(np.ascontiguousarray(rows), means, context)
        return means

    def _filter(self, box: Box) -> None:
        outer = self._with_margin(box, self.guide)
        positions = self._positions(outer, self.guide)
        is_own = self.values is self.guide
        means = self._means(positions.features if is_own else self.values[outer], positions, None)
        means = means.reshape(*positions.shape, -1)[_within(box, outer)]
        self.out[box] = to_dtype(means, self.out.dtype)

    def _upsample(self, box: Box) -> None:
        outer = self._with_margin(box, self.values)
        values = self.values[outer]
        # The mean of a channel of ones tells which pixels any sample reached.
        values = np.concatenate([values, np.ones_like(values[..., :1])], axis=-1)
        queries = self._positions(box, self.guide)
        means = self._means(values, self._positions(outer, self.samples), queries)
        means = means.reshape(*queries.shape, -1)
        if (missed := means[..., -1] < 0.5).any():
            means[missed, :-1] = resize(self.values, self.out.shape, self.context)[box][missed]
        self.out[box] = to_dtype(means[..., :-1], self.out.dtype)

    def _filter_by_colour(self, box: Box) -> None:
        outer = self._with_margin(box, self.guide)
        grid = self._positions(outer, self.guide)
        values = grid.features if self.values is self.guide else self.values[outer]
        values = values.reshape(len(grid), -1)
        wanted = np.zeros(grid.shape, bool)
        wanted[_within(box, outer)] = True
        pending = [(np.arange(len(grid), dtype=np.min_scalar_type(len(grid))), wanted.ravel())]
        while pending:
            self.context.check()
            rows, kept = pending.pop()
            # Scattered points carry their coordinates too.
            if halves := _halves(grid, rows, kept, self._pixel_bytes + 8):
                pending += halves
                continue
            found = self._means(values.take(rows, axis=0), grid.take(rows), None)
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                some = start + np.flatnonzero(kept[start : start + _ROWS_AT_ONCE])
                places = np.unravel_index(rows[some], grid.shape)
                self.out[outer][places] = to_dtype(found.take(some, axis=0), self.out.dtype)
            del found


def _within(box: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer))


def _halves(grid: Positions, rows: Array, wanted: Array, pixel_bytes: int) -> list[Part]:
    """Return a part cut in two along its longest channel, or nothing if it is small enough."""
    stride = 1 + np.count_nonzero(wanted) // _ENDS_SAMPLE
    inner = rows[::stride][wanted[::stride]]
    sample = grid.features.take(inner if len(inner) else rows[wanted], axis=0)
    ends = np.stack([sample.min(axis=0), sample.max(axis=0)], axis=1, dtype=np.float64)
    with np.errstate(over="ignore"):
        extents = np.diff(ends / 2).ravel() * grid.scales * 2
    everywhere = np.concatenate([np.multiply(grid.shape, grid.steps), extents + MARGIN])
    if extents.max() < _SHORTEST_SPLIT or _is_small(len(rows), everywhere, pixel_bytes):
        return []
    fits = _is_small(len(rows), np.zeros(grid.dimension), pixel_bytes)
    if fits and _has_few_vertices(grid.take(rows[:: 1 + len(rows) // _SAMPLE]), len(rows)):
        return []
    channel = int(extents.argmax())
    colours = grid.features[:, channel][rows]
    low, high = ends[channel]
    middle = min(low / 2 + high / 2, np.nextafter(high, low))
    margin = MARGIN / grid.scales[channel]
    sides = (
        (colours <= middle + margin, colours <= middle),
        (colours >= middle - margin, colours > middle),
    )
    return [(rows[near], (wanted & inside)[near]) for near, inside in sides]
