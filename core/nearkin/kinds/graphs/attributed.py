"""Graphs with attributes: adjacency arrays, SciPy's sparse matrices, and NetworkX."""

from typing import Any

import numpy as np

from nearkin.arrays import Array, as_array, as_numbers
from nearkin.errors import InputError
from nearkin.kinds.graphs.candidates import is_sparse
from nearkin.kinds.graphs.points import scaled_kernel
from nearkin.kinds.graphs.terms import EdgeKernel, Graph


def _is_networkx(graph: object) -> bool:
    return hasattr(graph, "is_directed") and hasattr(graph, "edges")


def _table(values: list[Any], name: str) -> Array:
    table = as_array(values, name, np.float64)
    return table.reshape(len(values), -1) if len(values) else np.zeros((0, 1))


def _networkx_edges(graph: Any, name: str, attribute: str) -> tuple[int, Array, Array]:
    numbers = {node: at for at, node in enumerate(graph)}
    edges = list(graph.edges(data=attribute))
    if attribute != "weight" and (bare := [edge[:2] for edge in edges if edge[2] is None]):
        raise InputError(f"edge {bare[0]} of {name} has no attribute {attribute!r}")
    if not graph.is_directed():
        edges += [(end, source, value) for source, end, value in edges]
    pairs = np.array([(numbers[s], numbers[e]) for s, e, _ in edges], np.int64).reshape(-1, 2)
    values = [1.0 if value is None else value for _, _, value in edges]
    return len(numbers), pairs, _table(values, f"{attribute!r} of {name}")


def _adjacency_edges(graph: Any, name: str) -> tuple[int, Array, Array]:
    matrix: Any = graph.tocoo() if is_sparse(graph) else as_numbers(graph, name)
    if matrix.ndim not in (2, 3) or matrix.shape[0] != matrix.shape[1] or 0 in matrix.shape[2:]:
        raise InputError(f"{name} has shape {matrix.shape}; wanted (n, n) or (n, n, channels)")
    if is_sparse(matrix):
        values = as_array(matrix.data, f"the entries of {name}", np.float64)
        pairs = np.stack([matrix.row, matrix.col], axis=1).astype(np.int64)
        return matrix.shape[0], pairs[values != 0], values[values != 0, None]
    matrix = np.atleast_3d(as_array(matrix, name, np.float64))
    present = matrix.any(axis=2)
    return len(matrix), np.argwhere(present), matrix[present]


def as_graph(graph: Any, name: str, attribute: str) -> Graph:
    """Return a checked graph, in which repeated edges have added up."""
    size, pairs, values = (
        _networkx_edges(graph, name, attribute)
        if _is_networkx(graph)
        else _adjacency_edges(graph, name)
    )
    if len(loops := pairs[pairs[:, 0] == pairs[:, 1], 0]):
        raise InputError(
            f"{name} has an edge from node {loops[0]} to itself; give what a node has of its own "
            "as descriptors"
        )
    keys, places = np.unique(pairs[:, 0] * size + pairs[:, 1], return_inverse=True)
    sums = [np.bincount(places, channel, len(keys)) for channel in values.T]
    return Graph.of(size, *np.divmod(keys, max(size, 1)), np.stack(sums, axis=1).astype(float))


def node_table(graph: Any, name: str, attribute: str) -> Array:
    """Return one attribute of a NetworkX graph's nodes, (n, dimension)."""
    if not _is_networkx(graph):
        raise InputError(f"node_attribute needs NetworkX graphs; for {name}, pass descriptors=")
    nodes = list(graph.nodes(data=attribute))
    if bare := [node for node, value in nodes if value is None]:
        raise InputError(f"node {bare[0]!r} of {name} has no attribute {attribute!r}")
    return _table([value for _, value in nodes], f"{attribute!r} of {name}")


def _is_undirected(graph: Graph) -> bool:
    back = graph.find(graph.ends, graph.sources())
    return bool(np.all(back >= 0)) and np.array_equal(graph.attributes[back], graph.attributes)


def edge_kernel(a: Graph, b: Graph, scale: float | None) -> EdgeKernel:
    """Return the kernel between two graphs; by default, a channel's scale is half its deviation."""
    widths = [graph.attributes.shape[1] for graph in (a, b) if len(graph.ends)] or [1]
    if widths[0] != widths[-1]:
        raise InputError(f"the edges of a have {widths[0]} channels, and those of b {widths[1]}")
    a, b = (graph.replace(attributes=graph.attributes.reshape(-1, widths[0])) for graph in (a, b))
    scales = np.full(widths[0], scale or 1.0)
    if scale is None and len(both := np.concatenate([a.attributes, b.attributes])):
        sizes = np.abs(both).max(axis=0)
        sizes[sizes == 0] = 1
        spreads = (both / sizes).std(axis=0)
        scales = sizes * np.where(spreads > 1e-9, spreads / 2, 1)
    return scaled_kernel(a, b, scales, directed=not (_is_undirected(a) and _is_undirected(b)))
