"""Graphs on points: which to join, and what each edge measures."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.context import Context
from nearkin.errors import InputError
from nearkin.kinds.graphs.candidates import in_order
from nearkin.kinds.graphs.terms import EdgeKernel, Graph
from nearkin.kinds.index.index import build_index

Edges: TypeAlias = Literal["auto", "complete", "delaunay", "knn"]

_FARTHEST = 1e100  # Squared lengths must not overflow.


def as_points(a: ArrayLike, b: ArrayLike) -> tuple[Array, Array]:
    """Return copies of two sets of points, as float64, both 2-D or both 3-D."""
    sides = {"a": as_numbers(a, "a"), "b": as_numbers(b, "b")}
    width = 3 if next((p.shape[1:] for p in sides.values() if p.ndim > 1), 0) == (3,) else 2
    left, right = (as_array(p, name, np.float64, ("n", width)).copy() for name, p in sides.items())
    if max(np.abs(left).max(initial=0), np.abs(right).max(initial=0)) > _FARTHEST:
        raise InputError(f"a coordinate is beyond {_FARTHEST:g}; scale the points down")
    return left, right


def _complete(size: int) -> tuple[Array, Array]:
    require_memory(100 * size**2, f"a complete graph on {size:,} points (try edges='knn')")
    nodes = np.arange(size, dtype=np.int32)
    ends = nodes[:-1] + (nodes[:-1] >= nodes[:, None])
    return np.repeat(nodes, size - 1), ends.ravel()


def _triangulated(points: Array) -> Array:
    """Return the Delaunay edges, taken within the line or plane that the points may lie in."""
    from scipy.spatial import Delaunay

    centred = points - points.mean(axis=0)
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    rank = np.count_nonzero(spreads > 1e-7 * spreads[0])
    if rank < 2:
        order = np.argsort(centred @ axes[0], kind="stable")
        return np.stack([order[:-1], order[1:]], axis=1)
    mesh = Delaunay(centred @ axes[:rank].T / spreads[0])
    starts, ends = mesh.vertex_neighbor_vertices
    edges = [np.stack([np.repeat(np.arange(len(points)), np.diff(starts)), ends], axis=1)]
    # A repeated point is left out of the mesh: it joins its twin, and its twin's neighbours.
    for point, _, twin in mesh.coplanar:
        others = np.append(ends[starts[twin] : starts[twin + 1]], twin)
        edges.append(np.stack([np.full(len(others), point), others], axis=1))
    return np.concatenate(edges)


def _nearest(points: Array, count: int, context: Context) -> Array:
    count = min(count + 1, len(points))
    found = build_index(points, context=context).search(points, k=count, context=context).indices
    return np.stack([np.repeat(np.arange(len(points)), count), found.ravel()], axis=1)


def _join(points: Array, edges: Edges, neighbors: int, context: Context) -> tuple[Array, Array]:
    if len(points) < 2:
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    if edges == "complete":
        return _complete(len(points))
    pairs = _triangulated(points) if edges == "delaunay" else _nearest(points, neighbors, context)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int64)
    sources, ends = in_order(np.concatenate([pairs, pairs[:, ::-1]]), len(points)).T
    return sources, ends


def _measured(points: Array, sources: Array, ends: Array, angles: bool) -> Graph:
    """Return the graph whose attributes are each edge's length and, if wanted, its direction."""
    steps = [column[ends] - column[sources] for column in points.T]
    lengths = np.sqrt(sum(step * step for step in steps))
    directions = [step / np.where(lengths > 0, lengths, 1) for step in steps] if angles else []
    return Graph.of(len(points), sources, ends, np.stack([lengths, *directions], axis=1))


def _spacing(graph: Graph) -> float:
    """Return half the median distance to the third neighbour.

    On evenly scattered points that is the distance to the first, but close pairs do not shrink it.
    """
    lengths, reach = graph.attributes[:, 0], np.zeros(len(graph))
    for _ in range(3 if len(lengths) else 0):
        farther = np.where(lengths > np.repeat(reach, np.diff(graph.starts)), lengths, np.inf)
        shortest = np.minimum.reduceat(farther, graph.starts[:-1])
        reach = np.where(shortest < np.inf, shortest, reach)
    return float(np.median(reach[reach > 0])) / 2 if reach.any() else 0.0


def edge_kernel(
    points: tuple[Array, Array],
    edges: Edges,
    neighbors: int,
    scale: float | None,
    angle_scale: float | None,
    context: Context,
) -> tuple[EdgeKernel, float]:
    """Return the kernel between two sets of points, and the scale of lengths that it uses."""
    angles = angle_scale is not None
    a, b = (_measured(p, *_join(p, edges, neighbors, context), angles) for p in points)
    if scale is None:
        scale = min(filter(None, map(_spacing, (a, b))), default=1.0)
    scales = [scale, *[angle_scale or 1.0] * (a.attributes.shape[1] - 1)]
    return scaled_kernel(a, b, np.array(scales), directed=False), scale


def scaled_kernel(a: Graph, b: Graph, scales: Array, directed: bool) -> EdgeKernel:
    """Return the kernel between two graphs whose attributes are still in their own units."""
    largest = max(float(np.abs(graph.attributes).max(initial=0)) for graph in (a, b))
    if largest > 1e15 * float(scales.min()):
        raise InputError(f"scale is {scales.min():g}; too small for edges of up to {largest:g}")
    a, b = (graph.replace(attributes=graph.attributes / scales) for graph in (a, b))
    return EdgeKernel(a, b, directed)
