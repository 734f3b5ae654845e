"""Building the lattice, and filtering on it.

In the right basis, the permutohedral lattice is the integer grid, and its simplices are those of
Kuhn's triangulation: from the corner of a point's cell, step along each axis in the order of the
point's fractional coordinates. The d + 1 directions of blur are the axes and the main diagonal.

A vertex's *key* packs its coordinates into as many 64-bit words as their range needs, so keys
never wrap, and a neighbour's key is one addition away.

A *piece* is a run of points that numbers its own vertices in 16 bits. Pieces are embedded, splatted
and sliced independently and within the cache, and meet only in the lattice's shared numbering.
"""

import bisect
import functools
import math
from collections.abc import Callable

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.io.images import to_dtype
from nearkin.kinds.positions import Positions
from nearkin.record import Record
from nearkin_plugins.permutohedral import Permutohedral, _kernels

_BLOCK = 64
_CHUNK = 1 << 16  # points embedded by one task
_PIECE_VERTICES = 1 << 15
_VERTICES_AT_ONCE = 1 << 17
_PROBES = 64  # true sums, which set the scale of the rest
_LEAST_WEIGHT = 0.25  # With less, a query is at the rim of what the blur reaches, or beyond it.


@attrs.frozen
class Layout:
    """How a position becomes a key.

    Attributes
    ----------
    basis
        (d, d + 1): an affine map to lattice coordinates, which are all positive.
    word, shift
        (d,): where in a key each coordinate lies.
    strides
        (d + 1, words): what a step in each direction adds to a key.
    """

    basis: Array
    word: Array
    shift: Array
    strides: Array


@attrs.frozen(eq=False, repr=False)
class Piece(Record):
    """The points from ``start`` to ``stop``; ``numbers`` maps their vertices to the lattice's."""

    start: int
    stop: int
    corners: Array
    weights: Array
    numbers: Array


@attrs.frozen(eq=False, repr=False)
class Lattice(nk.Filter):
    """A filter on the lattice.

    Attributes
    ----------
    links
        (d + 1, 2, vertices): the neighbours ahead and behind. Vertex 0 is the missing one.
    gain
        The factor that makes sums true to scale.
    strays, rescue
        The rows of the queries that the lattice hardly reaches, and another filter for those.
    """

    inputs: tuple[Piece, ...]
    outputs: tuple[Piece, ...]
    links: Array
    gain: float
    symmetric: bool
    strays: Array | None = None
    rescue: nk.Filter | None = None

    def sums(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted sums."""
        self._filter(values, out, False, context)
        if self.rescue is not None:
            out[self.strays] = self.rescue.apply(values, normalize=False, context=context)

    def means(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted means."""
        self._filter(values, out, True, context)
        if self.rescue is not None:
            means = self.rescue.apply(values, normalize=True, context=context)
            out[self.strays] = to_dtype(means, out.dtype)

    def reader(
        self, values: Array, scales: Array, room: Array, context: nk.Context
    ) -> Callable[[int, int], Array]:
        """Splat and blur now, and slice on demand."""
        vertices = self._spread(values, scales, False, context)
        starts = [piece.start for piece in self.outputs]

        def read(start: int, stop: int) -> Array:
            out = np.empty((stop - start, values.shape[1]), np.float32)
            first, last = bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop)
            for piece in self.outputs[first:last]:
                _kernels.slice_(piece, vertices, self.gain, scales, False, start, out)
            return out

        return read

    def _filter(self, values: Array, out: Array, normalize: bool, context: nk.Context) -> None:
        with context.pool():
            vertices = self._spread(values, None, normalize, context)
            context.map(
                lambda piece: _kernels.slice_(piece, vertices, self.gain, None, normalize, 0, out),
                self.outputs,
            )

    def _spread(
        self, values: Array, scales: Array | None, normalize: bool, context: nk.Context
    ) -> Array:
        """Return the vertices' values. To normalise, their last channel gathers the weights."""
        width = values.shape[1] + normalize
        if width > 1:
            width += -width % (4 if width <= 4 else _kernels.LANES)
        require_memory(16 * width * self.links.shape[2], "the lattice's values")

        def splat(piece: Piece) -> Array:
            own = _zeros(len(piece.numbers), width)
            _kernels.splat(piece, values, scales, normalize, own)
            return own

        vertices = _zeros(self.links.shape[2], width)
        batch = 1 if context.workers == 1 else 4 * context.workers
        for first in range(0, len(self.inputs), batch):
            pieces = self.inputs[first : first + batch]
            for piece, own in zip(pieces, context.map(splat, pieces)):
                _kernels.add_rows(own, piece.numbers, vertices)
        if not self.symmetric:
            return _blurred(vertices, self.links, context)
        both = _blurred(vertices.copy(), self.links[::-1], context)
        both += _blurred(vertices, self.links, context)
        return both


def _blurred(vertices: Array, links: Array, context: nk.Context) -> Array:
    """Blur along each direction in turn, using ``vertices`` as scratch."""
    target = aligned_empty(vertices.shape, np.float32)
    size = max(1, 4 * _VERTICES_AT_ONCE // vertices.shape[1])
    for ahead, behind in links:
        blur = functools.partial(_kernels.blur, vertices, ahead, behind, target)
        context.map_chunks(blur, len(vertices), size)
        vertices, target = target, vertices
    return vertices


def _zeros(rows: int, width: int) -> Array:
    array = aligned_empty((rows, width), np.float32)
    array.view(np.uint8).fill(0)  # Only bytes are filled by memset.
    return array


def _basis(dimension: int) -> Array:
    """Return the map from sigmas to lattice coordinates, (d, d), with the paper's orientation."""
    index = np.arange(1, dimension + 1)
    elevation = np.triu(np.ones((dimension + 1, dimension)))
    elevation[index, index - 1] = -index
    elevation *= np.sqrt(2 / 3 / (index * (index + 1)))
    basis: Array = elevation[:-1] - elevation[-1]
    return basis


def _layout(basis: Array, bounds: Array) -> Layout:
    ends = basis * bounds[:, None, :]
    # The margin leaves room for rounding, a simplex's far corner, and that corner's neighbour.
    low = np.floor(ends.min(axis=0).sum(axis=1)) - 1
    spans = ends.max(axis=0).sum(axis=1) - low + 4
    places, word, shift = [], 0, 0
    for span in spans:
        bits = int(span).bit_length()
        if shift + bits > 63:
            word, shift = word + 1, 0
        places.append((word, shift))
        shift += bits
    strides = np.zeros((len(basis) + 1, word + 1), np.uint64)
    for axis, (word, shift) in enumerate(places):
        strides[[axis, -1], word] += np.uint64(1 << shift)
    words, shifts = np.array(places, np.int64).T.copy()
    return Layout(np.column_stack([basis, -low]), words, shifts, strides)


def _embed(points: Positions, layout: Layout, context: nk.Context) -> list[tuple[Piece, Array]]:
    """Return the pieces, not yet numbered, each with the keys of its vertices."""
    shape = (-(-len(points) // _BLOCK), points.dimension + 1, _BLOCK)
    require_memory(4 * math.prod(shape), "the lattice")
    corners, weights = np.empty((2, *shape), np.uint16)

    def embed(start: int, stop: int) -> list[tuple[Piece, Array]]:
        columns = points.columns(start, stop)
        if spare := -(stop - start) % _BLOCK:
            columns = np.hstack([columns, columns[:, -1:].repeat(spare, axis=1)])
        own = corners[start // _BLOCK :], weights[start // _BLOCK :]
        keys = np.empty((_PIECE_VERTICES, layout.strides.shape[1]), np.uint64)
        keys[0] = 0
        pieces, block = [], 0
        while block * _BLOCK < stop - start:
            table = np.zeros(4 * _PIECE_VERTICES, np.uint16)
            end, count = _kernels.embed(layout, columns, block, table, keys, *own)
            span = start + block * _BLOCK, min(start + end * _BLOCK, stop)
            piece = Piece(*span, own[0][block:end], own[1][block:end], np.empty(0))
            pieces.append((piece, keys[1:count].copy()))
            block = end
        return pieces

    chunks = context.map_chunks(embed, len(points), _CHUNK, "Building the lattice")
    return [piece for chunk in chunks for piece in chunk]


class _Vertices:
    """The lattice's keys, and a hash table over them that grows as they come."""

    def __init__(self, layout: Layout, context: nk.Context) -> None:
        self.strides = layout.strides
        self.context = context
        self.keys = np.zeros((1, layout.strides.shape[1]), np.uint64)
        self.table = np.zeros(2, np.int32)
        self.count = 1

    def number(self, keys: Array) -> Array:
        """Return 0, then the number of each key, adding those that are new."""
        self.context.check()
        if self.count + len(keys) > len(self.keys):
            self._grow(self.count + len(keys))
        numbers = np.zeros(len(keys) + 1, np.int32)
        self.count = _kernels.merge(self.table, self.keys, self.count, keys, numbers[1:])
        return numbers

    def _grow(self, needed: int) -> None:
        room = 2 << needed.bit_length()
        if room > 1 << 31:
            raise nk.TooLargeError("the lattice has over a billion vertices; use a larger sigma")
        require_memory(room * (8 + self.keys[0].nbytes), "the lattice")
        earlier = self.keys[: self.count]
        self.keys = np.empty((room, earlier.shape[1]), np.uint64)
        self.keys[0] = 0
        self.table = np.zeros(2 * room, np.int32)
        self.count = 1
        for start in range(1, len(earlier), _VERTICES_AT_ONCE):
            self.number(earlier[start : start + _VERTICES_AT_ONCE])

    def links(self) -> Array:
        """Return each vertex's neighbours."""
        require_memory(8 * len(self.strides) * self.count, "the lattice")
        links = np.zeros((len(self.strides), 2, self.count), np.int32)

        def link(direction: int) -> None:
            run = functools.partial(
                _kernels.link, self.table, self.keys, self.strides[direction], *links[direction]
            )
            self.context.map_chunks(run, self.count, _VERTICES_AT_ONCE)

        self.context.map(link, range(len(links)))
        return links


def _mended(lattice: Lattice, context: nk.Context) -> Lattice:
    """Make up for the weight that the blur loses at missing vertices, where that matters."""
    points, queries = lattice.problem.positions, lattice.problem.readout
    ones, weights = np.ones((len(points), 1), np.float32), np.empty((len(queries), 1), np.float32)
    lattice.sums(ones, weights, context)
    is_stray = (weights[:, 0] < _LEAST_WEIGHT) & (queries is not points)
    if not lattice.problem.normalize and not is_stray.all():
        rows = np.random.default_rng(context.seed).choice(np.flatnonzero(~is_stray), _PROBES)
        probes = queries.take(rows)
        truth = nk.build_filter(points, queries=probes, method="exact", context=context)
        ratios = truth.apply(ones, normalize=False, context=context) / weights[rows]
        lattice = lattice.replace(gain=lattice.gain * float(np.median(ratios)))
    strays = np.flatnonzero(is_stray)
    if not len(strays):
        return lattice
    # A lattice is never chosen for plain sums.
    rescue = nk.build_filter(points, queries=queries.take(strays), normalize=False, context=context)
    return lattice.replace(strays=strays, rescue=rescue)


def build(problem: nk.FilterProblem, options: Permutohedral, context: nk.Context) -> Lattice:
    """Return the lattice that the positions and the queries touch."""
    basis = _basis(problem.dimension)
    gain = (2 * math.pi) ** (problem.dimension / 2) * abs(float(np.linalg.det(basis)))
    gain /= 1 + options.symmetric
    layout = _layout(basis, problem.bounds)
    vertices = _Vertices(layout, context)

    def pieces(points: Positions) -> tuple[Piece, ...]:
        embedded = _embed(points, layout, context)
        return tuple(piece.replace(numbers=vertices.number(keys)) for piece, keys in embedded)

    with context.pool():
        inputs = pieces(problem.positions)
        outputs = inputs if problem.queries is None else pieces(problem.queries)
        lattice = Lattice(problem, inputs, outputs, vertices.links(), gain, options.symmetric)
        if problem.queries is None and problem.normalize:
            return lattice
        return _mended(lattice, context)
