"""The graph matching problem, its constructors, and its affinity as an operator."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin import dispatch
from nearkin.arrays import Array, as_array, as_numbers
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError
from nearkin.io import dd, qaplib
from nearkin.io.files import PathLike, read_text
from nearkin.kinds.features import Features
from nearkin.kinds.graphs import attributed, matrices, points
from nearkin.kinds.graphs.candidates import choose, is_sparse, listed, require_count
from nearkin.kinds.graphs.points import Edges
from nearkin.kinds.graphs.terms import (
    DenseMatrix,
    EdgeKernel,
    Pairwise,
    Picked,
    SparseMatrix,
    positions,
)
from nearkin.kinds.index.vectors import Metric
from nearkin.kinds.matches import MatchProblem
from nearkin.options import convert
from nearkin.record import Record

AffinityChoice = Annotated[Choice, Role("affinities")]
Sense: TypeAlias = Literal["max", "min"]

_MOST_LISTED_ON_COMPLETE = 3000


def _positive(value: Any, kind: type, name: str) -> Any:
    number = convert(value, kind, name)
    if not 0 < number < math.inf:
        raise InputError(f"{name} is {value!r}; wanted a finite number over 0")
    return number


def _node_affinities(likeness: Array | None, weight: float, kernel: EdgeKernel) -> Array | None:
    """Scale likeness so that at weight 1 it can count for as much as a node's edges."""
    degree = min(len(graph.ends) / max(len(graph), 1) for graph in (kernel.a, kernel.b))
    weight = _positive(weight, float, "descriptor_weight")
    if weight > 1e6:
        raise InputError(f"descriptor_weight is {weight:g}; wanted at most 1e6")
    return None if likeness is None else likeness * weight * max(degree, 1)


@attrs.frozen(eq=False, repr=False)
class GraphProblem(Record):
    """Find the one-to-one assignment x, over the candidates, with the best x'Wx.

    Build one with :meth:`from_points`, :meth:`from_graphs`, :meth:`from_affinity`,
    :meth:`from_qap` or :meth:`read`.

    Attributes
    ----------
    n_a, n_b
        The nodes in each graph.
    pairwise, unary
        W off its diagonal; and the diagonal, float64 (candidates,), or None if it is zero.
    candidates
        Sorted (m, 2) pairs of nodes; or None for all, with (i, a) in row ``i * n_b + a``.
    sense
        ``"max"`` or ``"min"``.
    partial
        Whether any node may stay unmatched. If not, all of the smaller graph must be matched.
    outliers
        Whether a matcher should drop the matches that the others do not bear out.
    cap
        Where some entries are hard constraints, a cost that is large enough to stand in for them.
    scale, points_a, points_b
        For a problem made from points.
    """

    n_a: int
    n_b: int
    pairwise: Pairwise
    unary: Array | None = attrs.field(default=None, repr=False)
    candidates: Array | None = None
    sense: Sense = "max"
    partial: bool = attrs.field(default=True, repr=False)
    outliers: bool = attrs.field(default=False, repr=False)
    cap: float | None = attrs.field(default=None, repr=False)
    scale: float | None = None
    points_a: Array | None = attrs.field(default=None, repr=False)
    points_b: Array | None = attrs.field(default=None, repr=False)

    @classmethod
    def from_points(
        cls,
        a: Features | ArrayLike,
        b: Features | ArrayLike,
        *,
        edges: Edges = "auto",
        neighbors: int = 10,
        scale: float | None = None,
        angles: bool = False,
        angle_scale: float = 0.5,
        descriptors: tuple[ArrayLike, ArrayLike] | None = None,
        metric: Metric | None = None,
        descriptor_weight: float = 1.0,
        candidates: int | ArrayLike | None = None,
        outliers: bool | None = None,
        context: Context | None = None,
    ) -> "GraphProblem":
        """Match points so that edges keep their lengths: exp(-(d_ij - d_ab)^2 / scale^2).

        Parameters
        ----------
        a, b
            (n, 2) or (n, 3) points, or Features, which bring their descriptors.
        edges, neighbors
            Join all points, Delaunay neighbours, or each to its ``neighbors`` nearest. ``"auto"``
            is ``"complete"``, but ``"knn"`` for a list of over 3,000 candidates.
        scale
            How far lengths may differ. By default, about the gap between neighbouring points.
        angles, angle_scale
            Whether edges must also keep their directions, and to within about how many radians.
        descriptors, metric, descriptor_weight
            One (n, dimension) array for each side, for node affinities. At weight 1, equal
            descriptors count for as much as all of a node's edges.
        candidates
            The nodes of ``b`` that each node may take: (n_a, k) numbers padded with -1, as an
            index gives; an (n_a, n_b) mask; or a count of nearest descriptors.
        outliers
            Whether to seek the true matches rather than the best objective: clutter comes back
            as -1, and points that changed their shape are rematched. That is the default,
            unless ``scale`` is given to pose the plain objective.

        Examples
        --------
        >>> GraphProblem.from_points([[0, 0], [3, 4]], [[1, 1], [1, 6]], scale=1).objective([0, 1])
        2.0
        """
        context = Context.of(context)
        edges = convert(edges, Edges, "edges")
        outliers = scale is None if outliers is None else convert(outliers, bool, "outliers")
        both = points.as_points(*(s.points if isinstance(s, Features) else s for s in (a, b)))
        sizes = len(both[0]), len(both[1])
        own = descriptors is None and isinstance(a, Features) and isinstance(b, Features)
        looks = MatchProblem.of(a, b, metric) if own else descriptors
        pairs, likeness = choose(candidates, looks, metric, sizes, context)
        if edges == "auto":
            many = pairs is not None and len(pairs) > _MOST_LISTED_ON_COMPLETE
            edges = "knn" if many else "complete"
        angle_scale = _positive(angle_scale, float, "angle_scale")
        kernel, scale = points.edge_kernel(
            both,
            edges,
            _positive(neighbors, int, "neighbors"),
            None if scale is None else _positive(scale, float, "scale"),
            angle_scale if convert(angles, bool, "angles") else None,
            context,
        )
        unary = _node_affinities(likeness, descriptor_weight, kernel)
        partial = outliers or pairs is not None
        return cls(*sizes, kernel, unary, pairs, "max", partial, outliers, None, scale, *both)

    @classmethod
    def from_graphs(
        cls,
        a: Any,
        b: Any,
        *,
        scale: float | None = None,
        edge_attribute: str = "weight",
        node_attribute: str | None = None,
        descriptors: tuple[ArrayLike, ArrayLike] | None = None,
        metric: Metric | None = None,
        descriptor_weight: float = 1.0,
        candidates: int | ArrayLike | None = None,
        outliers: bool = False,
        context: Context | None = None,
    ) -> "GraphProblem":
        """Match graphs so that edges meet edges like them: exp(-|f_ij - g_ab|^2 / scale^2).

        Parameters
        ----------
        a, b
            Adjacency arrays, (n, n) or (n, n, channels), where zero is no edge; SciPy sparse
            matrices; or NetworkX graphs, whose nodes are numbered in their order. Any may be
            directed.
        scale
            By default, half the standard deviation of each channel.
        edge_attribute, node_attribute
            For NetworkX: the number or vector on each edge, and the one to use as a descriptor.
        descriptors, metric, descriptor_weight, candidates, outliers
            As for :meth:`from_points`.

        Examples
        --------
        >>> GraphProblem.from_graphs([[0, 1], [0, 0]], [[0, 0], [1, 0]]).objective([1, 0])
        1.0
        """
        graphs = (attributed.as_graph(g, name, edge_attribute) for g, name in ((a, "a"), (b, "b")))
        scale = None if scale is None else _positive(scale, float, "scale")
        kernel = attributed.edge_kernel(next(graphs), next(graphs), scale)
        if node_attribute is not None:
            if descriptors is not None:
                raise InputError("both node_attribute and descriptors are given; wanted one")
            table = attributed.node_table
            descriptors = table(a, "a", node_attribute), table(b, "b", node_attribute)
        sizes = len(kernel.a), len(kernel.b)
        pairs, likeness = choose(candidates, descriptors, metric, sizes, Context.of(context))
        unary = _node_affinities(likeness, descriptor_weight, kernel)
        outliers = convert(outliers, bool, "outliers")
        return cls(*sizes, kernel, unary, pairs, "max", outliers or pairs is not None, outliers)

    @classmethod
    def from_affinity(
        cls,
        matrix: Any,
        n_a: int,
        n_b: int,
        *,
        candidates: ArrayLike | None = None,
        sense: Sense = "max",
        partial: bool = False,
    ) -> "GraphProblem":
        """Take W itself, dense or SciPy sparse, in which (i, a) is row ``i * n_b + a``.

        Parameters
        ----------
        matrix
            Any real numbers. An infinite or huge cost forbids a match, or a pair of matches.
        candidates
            A table or mask, as for :meth:`from_points`. ``matrix`` then has a row for each
            candidate, in the order that they are listed.
        partial
            Whether nodes may stay unmatched where that is better. With candidates, they may.

        Examples
        --------
        >>> GraphProblem.from_affinity(np.diag([1, 5, 7, 2]), 2, 2).objective([1, 0])
        12.0
        """
        n_a, n_b = convert(n_a, int, "n_a"), convert(n_b, int, "n_b")
        if min(n_a, n_b) < 0:
            raise InputError(f"n_a and n_b are {n_a} and {n_b}; wanted counts of nodes")
        given: Any = matrix if is_sparse(matrix) else as_numbers(matrix, "matrix")
        pairs = None if candidates is None else listed(candidates, n_a, n_b)
        count = n_a * n_b if pairs is None else len(pairs)
        if given.shape != (count, count):
            raise InputError(f"matrix has shape {given.shape}; wanted ({count}, {count})")
        require_count(count)
        partial = convert(partial, bool, "partial") or pairs is not None
        pairs, order = (_all_pairs(n_a, n_b), None) if pairs is None else _sorted(pairs, n_b)
        terms = matrices.from_matrix(given, pairs, order)
        return cls._explicit(n_a, n_b, pairs, *terms, convert(sense, Sense, "sense"), partial)

    @classmethod
    def _explicit(
        cls,
        n_a: int,
        n_b: int,
        pairs: Array,
        unary: Array,
        matrix: DenseMatrix | SparseMatrix,
        sense: Sense,
        partial: bool,
    ) -> "GraphProblem":
        cap = matrices.penalty_cap(unary, matrix.values, 1 if sense == "max" else -1, min(n_a, n_b))
        candidates = None if len(pairs) == n_a * n_b else pairs
        return cls(n_a, n_b, matrix, unary, candidates, sense, partial, cap=cap)

    @classmethod
    def from_qap(
        cls, flows: ArrayLike, distances: ArrayLike, *, sense: Sense = "min"
    ) -> "GraphProblem":
        """Minimise the sum of ``flows[i, j] * distances[targets[i], targets[j]]``.

        Examples
        --------
        >>> GraphProblem.from_qap([[0, 2], [0, 0]], [[0, 3], [5, 0]]).objective([1, 0])
        10.0
        """
        unary, product = matrices.from_products(flows, distances)
        sizes = product.a.shape[1], product.b.shape[1]
        return cls(*sizes, product, unary, None, convert(sense, Sense, "sense"), partial=False)

    @classmethod
    def read(cls, path: PathLike, pair: tuple[int, int] | None = None) -> "GraphProblem":
        """Read a QAPLIB or .dd file; ``pair`` picks two of the graphs in a multi-graph file."""
        text = read_text(path)
        if not dd.recognises(path, text):
            if pair is not None:
                raise InputError(f"pair is {pair!r}, but {path} is not a .dd file")
            return cls.from_qap(*qaplib.parse(text, str(path)))
        model = dd.parse(text, str(path), convert(pair, tuple[int, int] | None, "pair"))
        pairs, order = _sorted(model.pairs, model.n_b)
        first, second = np.argsort(order)[model.edges.T]
        unary, matrix = matrices.from_entries(pairs, first, second, model.edge_costs)
        unary += model.costs[order]
        return cls._explicit(model.n_a, model.n_b, pairs, unary, matrix, "min", partial=True)

    @property
    def size(self) -> int:
        """The number of candidates."""
        return self.n_a * self.n_b if self.candidates is None else len(self.candidates)

    @property
    def sign(self) -> int:
        """1 or -1: the factor that makes larger better."""
        return 1 if self.sense == "max" else -1

    def pairs(self) -> Array:
        """Return the two nodes of every candidate, (size, 2)."""
        return _all_pairs(self.n_a, self.n_b) if self.candidates is None else self.candidates

    def pick(self, rows: Array) -> Picked:
        """Return the candidates with these numbers."""
        if self.candidates is None:
            return Picked(rows, *np.divmod(rows, max(self.n_b, 1)))
        return Picked(rows, self.candidates[rows, 0], self.candidates[rows, 1])

    def chosen(self, targets: ArrayLike) -> Picked:
        """Return the candidates that an assignment uses, once it proves to be one."""
        targets = as_array(targets, "targets", np.int64, (self.n_a,))
        if np.any((targets < -1) | (targets >= self.n_b)):
            raise InputError(f"targets has values outside -1 to {self.n_b - 1}")
        a = np.flatnonzero(targets >= 0)
        b = targets[a]
        if len(b) and (uses := np.bincount(b)).max() > 1:
            raise InputError(f"targets has {uses.argmax()} more than once; wanted one-to-one")
        rows = a * self.n_b + b
        if self.candidates is not None:
            rows = positions(self.candidates[:, 0] * self.n_b + self.candidates[:, 1], rows)
            if np.any(rows < 0):
                raise InputError(f"targets gives node {a[rows.argmin()]} a match not on its list")
        return Picked(rows, a, b)

    def objective(self, targets: ArrayLike) -> float:
        """Return the exact x'Wx of an assignment: (n_a,) nodes, with -1 where unmatched."""
        chosen = self.chosen(targets)
        nodes = 0.0 if self.unary is None else float(self.unary[chosen.rows].sum())
        return nodes + self.pairwise.total(chosen)

    def entries(self, rows: ArrayLike, columns: ArrayLike) -> Array:
        """Return the exact ``W[rows, columns]``, broadcast as NumPy would."""
        first, second = np.broadcast_arrays(
            as_array(rows, "rows", np.int64), as_array(columns, "columns", np.int64)
        )
        if any(np.any((side < 0) | (side >= self.size)) for side in (first, second)):
            raise InputError(f"rows or columns has values outside 0 to {self.size - 1}")
        values = self.pairwise.entries(self.pick(first), self.pick(second))
        return (
            values if self.unary is None else np.where(first == second, self.unary[first], values)
        )

    def capped(self, values: Array) -> Array:
        """Return entries of W with any hard constraints brought down to ``cap``."""
        return values if self.cap is None else values.clip(-self.cap, self.cap)

    def affinity(
        self, context: Context | None = None, method: AffinityChoice = "auto", **options: Any
    ) -> "Affinity":
        """Return W as an operator, by the method that suits this problem's form and size."""
        selection = dispatch.select("affinities", method, self, options)
        affinity = selection.run(self, Context.of(context), Affinity)
        return attrs.evolve(affinity, method=selection.name)


def _all_pairs(n_a: int, n_b: int) -> Array:
    return np.stack(np.divmod(np.arange(n_a * n_b), max(n_b, 1)), axis=1)


def _sorted(pairs: Array, n_b: int) -> tuple[Array, Array]:
    """Return ``pairs`` sorted, and where each stood."""
    keys = pairs[:, 0] * n_b + pairs[:, 1]
    order = np.argsort(keys)
    if len(repeats := order[1:][np.diff(keys[order]) == 0]):
        raise InputError(f"the candidate {tuple(pairs[repeats[0]].tolist())} is listed twice")
    return pairs[order], order


@attrs.frozen(eq=False)
class Affinity:
    """A problem's W as an operator. W is symmetric, and zero between candidates that share a node.

    Attributes
    ----------
    pairwise
        What a plugin supplies: from a contiguous float32 (size,) vector to a new array, its
        product with W less the diagonal.
    """

    problem: GraphProblem
    pairwise: Callable[[Array], Array] = attrs.field(repr=False)
    method: str = ""

    def matvec(self, x: ArrayLike) -> Array:
        """Return Wx, to about three figures. ``x`` is (size,), or (n_a, n_b) if that is all."""
        problem = self.problem
        given = as_numbers(x, "x")
        square = problem.candidates is None and given.shape == (problem.n_a, problem.n_b)
        vector = as_array(given.ravel() if square else given, "x", np.float32, (problem.size,))
        product = self.pairwise(vector) if problem.size else vector.copy()
        if problem.unary is not None:
            product = product + problem.capped(problem.unary) * vector
        return product.reshape(given.shape)

    def entries(self, rows: ArrayLike, columns: ArrayLike) -> Array:
        """Return the exact ``W[rows, columns]``, broadcast as NumPy would."""
        return self.problem.entries(rows, columns)
