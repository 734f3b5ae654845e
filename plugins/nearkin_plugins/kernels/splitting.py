"""Cutting vectors into a complete binary tree along their axes, for kd-trees and kd-forests.

Node 1 is the root, and the children of node i are 2i and 2i + 1. Cuts fall at fixed places in the
order of the rows, so a tree needs no pointers and its depth never depends on the data.
"""

import functools
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.errors import InputError
from nearkin_plugins.kernels import _splitting

# A subtree of this many rows is finished in one call, while it is in the cache.
_ROWS_AT_ONCE = 1 << 15
# Wide rows make that fewer, so as not to hold up Ctrl-C.
_WORK_AT_ONCE = 1 << 27


def require_squarable(largest: float) -> None:
    """Refuse coordinates whose squares, which choose cuts and order visits, leave float64."""
    if largest > 1e150 or 0 < largest < 1e-140:
        raise InputError(
            f"the largest coordinate is {largest:g}; a kd-tree wants it from 1e-140 to 1e150, "
            "so scale the points"
        )


class Splits(NamedTuple):
    """A tree. A vector goes right at a node if its value on ``axes[node]`` reaches ``cuts[node]``.

    ``rows`` lists the leaves' rows from left to right. Equal values may lie on both sides of a cut,
    the lower rows to the left. A node with nothing on its right has an infinite cut.
    """

    rows: Array
    axes: Array
    cuts: Array


def split(
    vectors: Array, depth: int, span: int, context: Context, choices: int = 1, number: int = 0
) -> Splits:
    """Return a tree whose leaf j starts at place ``j * span >> depth`` of its rows.

    Parameters
    ----------
    vectors
        (n, dimension) uint8, int8, float32 or float64, with n under 2**31.
    span
        n for leaves of even size, or more to fill the leaves from the left.
    choices
        Each cut is on one of this many axes of the highest variance.
    number
        Trees with different numbers make different choices.
    """
    rows = np.arange(len(vectors), dtype=np.int32)
    axes = np.zeros(1 << depth, np.int32)
    cuts = np.full(1 << depth, np.inf)
    tree = vectors, rows, axes, cuts, span, choices, context.seed, number

    def cut(node: int, last_level: int) -> None:
        room = min(len(rows), span >> (node.bit_length() - 1)) + 32
        scratch = np.empty(room, "f4"), np.empty(2 * room, "i4"), np.empty(2 * vectors.shape[1])
        _splitting.split(*tree, node, last_level, *scratch)

    at_once = min(_ROWS_AT_ONCE, _WORK_AT_ONCE // (vectors.shape[1] * (choices + 12)))
    with context.pool():
        for level in range(depth):
            last_level = depth - 1 if span >> level <= at_once else level
            context.map(
                functools.partial(cut, last_level=last_level), range(1 << level, 2 << level)
            )
            if last_level == depth - 1:
                break
    return Splits(rows, axes, cuts)
