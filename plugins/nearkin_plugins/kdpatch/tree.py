"""A balanced kd-tree over the features of the target's patches."""

from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.kdpatch import _kernels
from nearkin_plugins.kernels.patch_features import Transform
from nearkin_plugins.kernels.patches import PatchSearch

FEATURES = 16
LEAF_SIZE = 16
_MOST_POINTS = 1 << 22  # A larger target gets a wider stride, which keeps each split short.
_FEW_POINTS = 4096
_SUBTREE_LEAVES = 1024


class Tree(NamedTuple):
    """The tree. A node is a run of leaves, which splits in the middle.

    Attributes
    ----------
    stride
        Column c of the tree is column ``c * stride`` of the target's patches.
    splits
        (leaves,): for the node whose second half starts at a leaf, ``threshold << 16 | feature``.
    leaves
        (leaves, 8, 16): pairs of int16 features, by pair and then by patch.
    places
        (leaves, 2, 16): the columns and rows of those patches.
    leaf_of
        (rows, columns): the leaf that holds each patch, or -1.
    """

    stride: int
    splits: Array
    leaves: Array
    places: Array
    leaf_of: Array


def _held_patches(search: PatchSearch, stride: int) -> tuple[int, Array]:
    """Return the stride to use, and which patches of those columns are allowed."""
    _, _, right, bottom = search.targets
    allowed = search.problem.allowed
    if allowed is None:
        allowed = np.ones((bottom, right), bool)
    count = int(np.count_nonzero(allowed))
    stride = max(min(stride, count // _FEW_POINTS), -(-count // _MOST_POINTS))
    held = np.ascontiguousarray(allowed[:bottom, :right:stride])
    if np.count_nonzero(held) < count / (2 * stride):  # The mask runs between the columns.
        return 1, np.ascontiguousarray(allowed[:bottom, :right])
    return stride, held


def build(search: PatchSearch, transform: Transform, stride: int, context: nk.Context) -> Tree:
    """Return the tree of a search that is not empty."""
    stride, held = _held_patches(search, stride)
    starts = np.concatenate([[0], np.count_nonzero(held, axis=1).cumsum()])
    count = int(starts[-1])
    require_memory(100 * count, "the tree of patches")
    points = aligned_empty((count, FEATURES), np.int16)
    cells = np.empty((count, 2), np.int32)
    order = np.empty(count, np.int64)
    width = search.targets.right

    def describe(top: int, bottom: int) -> None:
        rows = slice(starts[top], starts[bottom])
        order[rows] = np.arange(rows.start, rows.stop)
        features = transform.empty(bottom - top, width)
        transform.describe(search.target, 0, top, width, features)
        _kernels.collect(features, held, stride, top, points[rows], cells[rows])

    context.map_chunks(describe, len(held), search.band(search.targets))
    leaves = -(-count // LEAF_SIZE)
    tree = Tree(
        stride,
        np.zeros(leaves, np.int32),
        aligned_empty((leaves, FEATURES // 2, LEAF_SIZE), np.int32),
        aligned_empty((leaves, 2, LEAF_SIZE), np.int32),
        np.full(held.shape, -1, np.int32),
    )

    def grow(node: tuple[int, int]) -> list[tuple[int, int]]:
        first, last = node
        whole = last - first <= _SUBTREE_LEAVES
        _kernels.grow(tree, points, cells, order, first, last, whole)
        return [] if whole else [(first, (first + last) // 2), ((first + last) // 2, last)]

    nodes = [(0, leaves)]
    while nodes:
        nodes = [child for children in context.map(grow, nodes) for child in children]
    return tree
