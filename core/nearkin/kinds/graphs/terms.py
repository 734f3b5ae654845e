"""The four forms of the affinity between two different candidates.

Each stands for a symmetric matrix that is zero between candidates that share a node, since no
assignment can tell such a matrix from the one that it was made from.
"""

from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from nearkin.arrays import Array
from nearkin.record import Record


class Picked(NamedTuple):
    """Some candidates: their numbers, and their nodes in each graph."""

    rows: Array
    a: Array
    b: Array


class Links(NamedTuple):
    """The edges between matches: the places of the two matches, and their affinity."""

    first: Array
    second: Array
    values: Array

    def sums(self, count: int, weights: Array | None) -> Array:
        """Return the total weight, or else the number, of the links at each of the matches."""
        return np.bincount(self.first, weights, count) + np.bincount(self.second, weights, count)

    def means(self, count: int) -> Array:
        """Return the mean affinity of the links at each of the matches."""
        return np.asarray(self.sums(count, self.values) / np.maximum(self.sums(count, None), 1))

    def among(self, kept: Array) -> "Links":
        """Return the links between the matches that a mask keeps."""
        alive = kept[self.first] & kept[self.second]
        return Links(self.first[alive], self.second[alive], self.values[alive])


def starts_of(sources: Array, size: int) -> Array:
    """Return where each value's run begins, (size + 1,), among sorted ``sources``."""
    return np.searchsorted(sources, np.arange(size + 1))


def positions(keys: Array, wanted: Array) -> Array:
    """Return where each wanted value is among sorted ``keys``, or -1."""
    if not len(keys):
        return np.full(np.shape(wanted), -1)
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[at] == wanted, at, -1)


def _span(values: Array) -> tuple[float, float]:
    return float(values.min(initial=0)), float(values.max(initial=0))


@attrs.frozen(eq=False, repr=False)
class Graph(Record):
    """Directed edges, sorted by source and then by end. An undirected edge is there both ways.

    Attributes
    ----------
    starts
        int64 (nodes + 1,): node i is the source of edges ``starts[i]:starts[i + 1]``.
    ends
        int32 (edges,).
    attributes
        float64 (edges, channels), already divided by their scales.
    """

    starts: Array
    ends: Array
    attributes: Array

    @classmethod
    def of(cls, size: int, sources: Array, ends: Array, attributes: Array) -> "Graph":
        """Return the graph with these edges, which must be sorted and distinct."""
        return cls(starts_of(sources, size), ends.astype(np.int32, copy=False), attributes)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def sources(self) -> Array:
        """Return the node that each edge leaves."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    def find(self, sources: Array, ends: Array) -> Array:
        """Return the number of the edge from each source to its end, or -1."""
        size = np.int64(len(self))
        if len(self.ends) == size * (size - 1):
            return np.where(sources == ends, -1, sources * (size - 1) + ends - (ends > sources))
        return positions(self.sources() * size + self.ends, sources * size + ends)

    def reversed(self) -> "Graph":
        """Return the graph with every edge turned round."""
        order = np.argsort(self.ends, kind="stable")
        return Graph.of(len(self), self.ends[order], self.sources()[order], self.attributes[order])


@attrs.frozen(eq=False, repr=False)
class EdgeKernel(Record):
    """exp(-|f - g|^2) between (i, a) and (j, b), for edges i-j and a-b with attributes f and g.

    Attributes
    ----------
    directed
        Whether turning both edges round can change the value. If so, the two values are averaged.
    """

    a: Graph
    b: Graph
    directed: bool = False

    def directions(self) -> list[tuple[Graph, Graph]]:
        """Return the pairs of graphs whose kernels are averaged."""
        forward = [(self.a, self.b)]
        return [*forward, (self.a.reversed(), self.b.reversed())] if self.directed else forward

    def compare(self, edges_a: Array, edges_b: Array) -> Array:
        """Return the kernel between edges given by number, and 0 where either is -1."""
        values = np.zeros(edges_a.shape)
        both = (edges_a >= 0) & (edges_b >= 0)
        gaps = self.a.attributes[edges_a[both]] - self.b.attributes[edges_b[both]]
        values[both] = np.exp(-np.einsum("ec,ec->e", gaps, gaps))
        return values

    def entries(self, first: Picked, second: Picked) -> Array:
        """Return the affinity of each first candidate with its second."""
        values = self.compare(self.a.find(first.a, second.a), self.b.find(first.b, second.b))
        if not self.directed:
            return values
        back = self.compare(self.a.find(second.a, first.a), self.b.find(second.b, first.b))
        return np.asarray((values + back) / 2)

    def links(self, chosen: Picked) -> Links:
        """Return the edges of ``a`` that join two matches."""
        places = np.full(len(self.a), -1, np.int32)
        places[chosen.a] = np.arange(len(chosen.a))
        first, second = places[self.a.sources()], places[self.a.ends]
        edges = np.flatnonzero((first >= 0) & (second >= 0))
        first, second = first[edges], second[edges]
        partners = self.b.find(chosen.b[first], chosen.b[second])
        return Links(first, second, self.compare(edges, partners))

    def total(self, chosen: Picked) -> float:
        """Return the sum of the affinities among the matches of an assignment."""
        return float(self.links(chosen).values.sum())

    def bounds(self) -> tuple[float, float]:
        """Return two numbers, with 0 between them, that enclose every entry."""
        return 0.0, 1.0


@attrs.frozen(eq=False, repr=False)
class DenseMatrix(Record):
    """Every entry: ``values`` is float32 or float64, (candidates, candidates)."""

    values: Array

    def entries(self, first: Picked, second: Picked) -> Array:
        """Return the affinity of each first candidate with its second."""
        return self.values[first.rows, second.rows].astype(np.float64)

    def sums(self, chosen: Picked) -> Array:
        """Return each candidate's total affinity with the matches of an assignment."""
        return np.asarray(self.values[chosen.rows].sum(axis=0, dtype=np.float64))

    def total(self, chosen: Picked) -> float:
        """Return the sum of the affinities among the matches of an assignment."""
        return float(self.sums(chosen)[chosen.rows].sum())

    def bounds(self) -> tuple[float, float]:
        """Return two numbers, with 0 between them, that enclose every entry."""
        return _span(self.values)


@attrs.frozen(eq=False, repr=False)
class SparseMatrix(Record):
    """The entries that are not zero, in compressed rows: int64, sorted int32, and floats."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: Any) -> "SparseMatrix":
        """Return the arrays of a canonical SciPy CSR matrix."""
        columns = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.int64, copy=False), columns, matrix.data)

    def to_scipy(self) -> Any:
        """Return a SciPy CSR array that shares the values."""
        from scipy.sparse import csr_array

        size = len(self.starts) - 1
        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        return csr_array((self.values, self.columns, starts), (size, size))

    def entries(self, first: Picked, second: Picked) -> Array:
        """Return the affinity of each first candidate with its second."""
        if not first.rows.size:
            return np.zeros(first.rows.shape)
        values = self.to_scipy()[first.rows.flatten(), second.rows.flatten()]
        return np.asarray(values, np.float64).reshape(first.rows.shape)

    def sums(self, chosen: Picked) -> Array:
        """Return each candidate's total affinity with the matches of an assignment."""
        starts, stops = self.starts[chosen.rows], self.starts[chosen.rows + 1]
        counts = stops - starts
        at = np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())
        return np.bincount(self.columns[at], self.values[at], len(self.starts) - 1).astype(float)

    def total(self, chosen: Picked) -> float:
        """Return the sum of the affinities among the matches of an assignment."""
        return float(self.sums(chosen)[chosen.rows].sum())

    def bounds(self) -> tuple[float, float]:
        """Return two numbers, with 0 between them, that enclose every entry."""
        return _span(self.values)


@attrs.frozen(eq=False, repr=False)
class Product(Record):
    """The sum over t of ``a[t, i, j] * b[t, a, b]``, for all n_a * n_b candidates.

    Both are float64, with zero diagonals. There is one term, or two if neither matrix of a
    quadratic assignment problem is symmetric.
    """

    a: Array
    b: Array

    def entries(self, first: Picked, second: Picked) -> Array:
        """Return the affinity of each first candidate with its second."""
        return np.asarray((self.a[:, first.a, second.a] * self.b[:, first.b, second.b]).sum(axis=0))

    def sums(self, chosen: Picked) -> Array:
        """Return each candidate's total affinity with the matches of an assignment."""
        return np.tensordot(
            self.a[:, :, chosen.a], self.b[:, :, chosen.b], ((0, 2), (0, 2))
        ).ravel()

    def total(self, chosen: Picked) -> float:
        """Return the sum of the affinities among the matches of an assignment."""
        a, b = chosen.a, chosen.b
        return float((self.a[:, a[:, None], a] * self.b[:, b[:, None], b]).sum())

    def bounds(self) -> tuple[float, float]:
        """Return two numbers, with 0 between them, that enclose every entry."""
        corners = np.array([np.outer(_span(a), _span(b)) for a, b in zip(self.a, self.b)])
        return float(corners.min(axis=(1, 2)).sum()), float(corners.max(axis=(1, 2)).sum())


Pairwise: TypeAlias = EdgeKernel | DenseMatrix | SparseMatrix | Product
