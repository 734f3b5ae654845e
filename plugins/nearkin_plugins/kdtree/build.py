"""Building the layout ``kdtree/1``, which docs/index-methods.md describes."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.kdtree import LAYOUT, _kernels
from nearkin_plugins.kernels import candidates, splitting
from nearkin_plugins.kernels.numbering import expect_below, places_of

LEAF_SIZE = 32
FAN_OUT = 16


def accepts(problem: nk.IndexProblem) -> bool | str:
    """Return True, or the reason to decline."""
    return candidates.accepts(problem, ("l2", "l1"))


def level_sizes(count: int) -> list[int]:
    """Return the number of leaves, then of nodes in each level up to the root."""
    sizes = [-(-count // LEAF_SIZE)]
    while len(sizes) < 2 or sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // FAN_OUT))
    return sizes


def _depth(leaves: int) -> int:
    return max(leaves - 1, 0).bit_length()


def _point_type(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def _grouped(children: Array) -> Array:
    """Turn (children, ...) into (parents, ..., 16), filling up with copies of the last child."""
    places = np.arange(-(-len(children) // FAN_OUT) * FAN_OUT).reshape(-1, FAN_OUT)
    return np.moveaxis(children.take(places, axis=0, mode="clip"), 1, -1)


def _nodes(corners: Array, first_rows: Array, levels: int) -> dict[str, Array]:
    """Return the nodes over leaves with the given (leaves, 2, dimension) boxes."""
    boxes, firsts = [], []
    for _ in range(levels):
        boxes.append(_grouped(corners))
        firsts.append(_grouped(first_rows))
        corners = np.stack([boxes[-1][:, 0].min(axis=2), boxes[-1][:, 1].max(axis=2)], axis=1)
        first_rows = firsts[-1].min(axis=1)
    joined = aligned_empty((sum(map(len, boxes)), *boxes[0].shape[1:]), corners.dtype)
    return {
        "boxes": np.concatenate(boxes, out=joined),
        "first_rows": np.ascontiguousarray(np.concatenate(firsts)),
    }


def build(problem: nk.IndexProblem, options: object, context: nk.Context) -> nk.Structure:
    """Return the kd-tree of the problem's vectors."""
    count, dimension = problem.vectors.shape
    dtype = np.dtype(_point_type(problem.vectors.dtype.name))
    require_memory(count * (dimension * dtype.itemsize + 16), f"a kd-tree of {count:,} points")
    given = problem.vectors.astype(dtype, copy=False)
    leaves, *levels = level_sizes(count)
    depth = _depth(leaves)
    order, axes, cuts = splitting.split(given, depth, LEAF_SIZE << depth, context)

    rows = np.full((leaves, LEAF_SIZE), -1, np.int32)
    rows.reshape(-1)[:count] = order
    points = aligned_empty((leaves, dimension, LEAF_SIZE), dtype)
    corners = np.empty((leaves, 2, dimension), dtype)
    first_rows = np.empty(leaves, np.int32)

    def fill(start: int, stop: int) -> None:
        part = slice(start, stop)
        _kernels.fill_leaves(given, rows[part], points[part], corners[part], first_rows[part])

    context.map_chunks(fill, leaves, 1 + (1 << 14) // dimension)
    nodes = _nodes(corners, first_rows, len(levels))
    return problem.structure(
        LAYOUT, {"points": points, "rows": rows, "axes": axes, "cuts": cuts, **nodes}
    )


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors of the given rows."""
    leaves, lanes = np.divmod(places_of(structure, rows), LEAF_SIZE)
    found: Array = structure.arrays["points"][leaves, :, lanes]
    return np.ascontiguousarray(found, structure.dtype)


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless the search can trust the structure."""
    leaves, *levels = level_sizes(structure.count)
    dtype, dimension = _point_type(structure.dtype), structure.dimension
    structure.expect("points", dtype, leaves, dimension, LEAF_SIZE)
    structure.expect("boxes", dtype, sum(levels), 2, dimension, FAN_OUT)
    structure.expect("first_rows", "int32", sum(levels), FAN_OUT)
    structure.expect("cuts", "float64", 1 << _depth(leaves))
    axes = structure.expect("axes", "int32", 1 << _depth(leaves))
    rows = structure.expect("rows", "int32", leaves, LEAF_SIZE)
    expect_below("axes", axes, dimension)
    expect_below("rows", rows, structure.count, -1)
