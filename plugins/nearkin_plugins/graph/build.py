"""Building the layout ``graph/1``, which docs/index-methods.md describes."""

import functools
import itertools

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.graph import LAYOUT, Graph, _kernels, space
from nearkin_plugins.kernels import candidates
from nearkin_plugins.kernels.numbering import expect_below, places_of
from nearkin_plugins.kernels.rows import metric_code

_SEEDS = 16
_FIRST_LAYER = 2048
_LAYER_RATIO = 64
# A batch is blind to itself, so it is kept to this share of the graph.
_BATCH_SHARE = 32
_LARGEST_BATCH = 1 << 14


def _arrangement(points: Array, context: nk.Context) -> tuple[Array, Array]:
    """Return the layout's ``rows`` and ``copy_starts``."""
    count = len(points)
    firsts = np.empty(count, np.int32)
    table = np.full(2 << count.bit_length(), -1, np.int32)
    step = 1 + (1 << 24) // (points.shape[1] + 64)
    for start in range(0, count, step):
        context.check()
        _kernels.find_firsts(points, start, min(count, start + step), table, firsts)
    is_first = firsts == np.arange(count)
    nodes = np.random.default_rng(context.seed).permutation(np.flatnonzero(is_first))
    node_of = np.empty(count, np.int32)
    node_of[nodes] = np.arange(len(nodes))
    copies = np.flatnonzero(~is_first)
    owners = node_of[firsts[copies]]
    rows = np.concatenate([nodes, copies[np.argsort(owners, kind="stable")]])
    starts = np.append(len(nodes), np.bincount(owners, minlength=len(nodes))).cumsum()
    return rows.astype(np.int32), starts.astype(np.int32)


def _layer_sizes(nodes: int) -> list[int]:
    sizes = [_FIRST_LAYER * _LAYER_RATIO**power for power in range(4)]
    return [*(size for size in sizes if 4 * size <= nodes), nodes]


def _link_orphans(links: Array, context: nk.Context) -> None:
    """Outlying nodes lose their links back as others choose again, and could not be found."""
    arrivals = np.zeros(len(links), np.int32)
    for kernel in (_kernels.count_arrivals, _kernels.link_orphans):
        for start in range(0, len(links), _LARGEST_BATCH):
            context.check()
            kernel(links, start, min(start + _LARGEST_BATCH, len(links)), arrivals)


def _link(points: Array, metric: int, options: Graph, context: nk.Context) -> tuple[Array, Array]:
    """Return the layout's ``links`` and ``layers``."""
    nodes, degree = len(points), options.degree
    sizes = _layer_sizes(nodes)
    layers = np.cumsum([0, *sizes])
    require_memory(4 * degree * int(layers[-1]), f"the links of {nodes:,} vectors")
    links = aligned_empty((int(layers[-1]), degree), np.int32)
    bottom = links[layers[-2] :]
    bottom[:1] = 0
    idle: list[tuple[Array, Array]] = []

    def link_out(graph: tuple[object, ...], first: int, start: int, stop: int) -> None:
        try:
            room = idle.pop()
        except IndexError:
            room = np.zeros(nodes // 64 + 1, np.uint64), np.empty(nodes + 1, np.int32)
        _kernels.link_out(graph, *room, options.build_beam, first, first + start, first + stop)
        idle.append(room)

    # Enough work to be worth a call, and never enough to hold up Ctrl-C.
    chunk = 1 + (1 << 25) // (options.build_beam * degree * (points[:1].nbytes + 64))
    joined = 1
    with context.pool(), context.task("Linking", nodes) as task:
        for layer, size in enumerate(sizes):
            graph = points, metric, links, np.append(layers[:layer], layers[-2:])
            while joined < size:
                batch = min(1 + joined // _BATCH_SHARE, _LARGEST_BATCH, size - joined)
                context.map_chunks(functools.partial(link_out, graph, joined), batch, chunk)
                parts = 1 + batch // (4 * chunk)
                back = functools.partial(_kernels.link_back, graph, joined, joined + batch, parts)
                context.map(back, range(parts))
                joined += batch
                task.advance(batch)
            if size < nodes:
                links[layers[layer] : layers[layer + 1]] = bottom[:size]
    _link_orphans(bottom, context)
    return links, layers


def accepts(problem: nk.IndexProblem) -> bool | str:
    """Return True, or the reason to decline."""
    if problem.vectors.shape[1] > space.MOST_COLUMNS:
        return f"it takes up to {space.MOST_COLUMNS:,} columns"
    return candidates.accepts(problem)


def build(problem: nk.IndexProblem, options: Graph, context: nk.Context) -> nk.Structure:
    """Return the graph of the problem's vectors."""
    points, center, scale = space.embed(problem, context)
    rows, copy_starts = _arrangement(points, context)
    nodes = len(copy_starts) - 1
    arrays = {"vectors": candidates.stored(problem.vectors, context, rows)}
    if points is problem.vectors:
        points = arrays["vectors"][:nodes]
    else:
        points = arrays["points"] = candidates.stored(points, context, rows[:nodes])
    links, layers = _link(points, metric_code(problem.metric), options, context)
    arrays.update(rows=rows, copy_starts=copy_starts, center=center, links=links, layers=layers)
    return problem.structure(LAYOUT, arrays, {"scale": scale})


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors of the given rows."""
    found: Array = structure.arrays["vectors"][places_of(structure, rows)]
    return found


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless the search can trust the structure."""
    count, dimension, arrays = structure.count, structure.dimension, structure.arrays
    structure.expect("vectors", structure.dtype, count, dimension)
    structure.expect("center", "float64", dimension)
    expect_below("rows", structure.expect("rows", "int32", count), count)
    starts = structure.expect("copy_starts", "int32", None)
    nodes = len(starts) - 1
    if nodes < min(count, 1) or starts[0] != nodes or starts[-1] != count:
        raise ValueError("the copies do not fill the places after the nodes")
    if np.any(starts[1:] < starts[:-1]):
        raise ValueError("the copies are out of order")
    if "points" in arrays or not space.walks_on_vectors(arrays["vectors"], structure.metric):
        dtype = "uint8" if arrays["points"].itemsize == 1 else "float32"
        structure.expect("points", dtype, nodes, space.width(dimension, structure.metric, dtype))
    if not isinstance(structure.metadata["scale"], float):
        raise ValueError("the scale is not a number")
    layers = structure.expect("layers", "int64", None)
    sizes = np.diff(layers).tolist()
    rising = all(_SEEDS <= upper <= lower for upper, lower in itertools.pairwise(sizes))
    if sizes[-1:] != [nodes] or layers[0] or not rising:
        raise ValueError("the layers have the wrong sizes")
    links = structure.expect("links", "int32", int(layers[-1]), None)
    for start, stop in itertools.pairwise(layers):
        expect_below("links", links[start:stop], stop - start)
