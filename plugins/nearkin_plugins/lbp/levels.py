"""Coarse-to-fine on grids, after Felzenszwalb and Huttenlocher (IJCV 2006)."""

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.mrf import MRF
from nearkin_plugins.kernels.mrf.passing import Passing

_SMALLEST_SIDE = 8
_EDGES_AT_ONCE = 1 << 15


def can_halve(model: MRF) -> bool:
    """Return whether a model is a large enough grid, with the same costs on all edges."""
    return model.pairwise.shared and min(model.grid_shape or [0]) >= _SMALLEST_SIDE


def _pair_sums(values: Array) -> Array:
    sums = values[::2].astype(np.float64)
    sums[: len(values) // 2] += values[1::2]
    return sums


def halved(model: MRF) -> MRF:
    """Return the model in which each block of 2 x 2 sites shares one label."""
    rows = _pair_sums(model.unary.reshape(*model.shape, -1))
    unary = _pair_sums(rows.swapaxes(0, 1)).swapaxes(0, 1)
    unary[np.isinf(unary).all(axis=2)] = 0
    across, down = model.grid_weights()
    return MRF.grid(
        unary,
        model.pairwise,
        horizontal=_pair_sums(across[:, 1::2]),
        vertical=_pair_sums(down[1::2].T).T,
    )


def inherit(fine: Passing, coarse: Passing, context: Context) -> None:
    """Give each site the messages of its block, at half strength: a block's side has two edges."""
    network = fine.network
    width, (blocks_down, blocks_across) = network.model.shape[1], coarse.network.model.shape
    known = coarse.messages / 2
    known[np.isinf(known)] = 0
    known = known.reshape(-1, network.label_count)
    messages = fine.messages.reshape(len(network.ends), -1, network.label_count)
    side = np.arange(2, dtype=np.int32)

    def copy(start: int, stop: int) -> None:
        if context.expired:
            return
        ends = network.ends[start:stop]
        y, x = np.divmod(ends, width)
        across = y // 2 * (blocks_across - 1) + np.clip(x // 2 - side, 0, blocks_across - 2)
        down = np.clip(y // 2 - side, 0, blocks_down - 2) * blocks_across + x // 2
        down += blocks_down * (blocks_across - 1)
        sources = 2 * np.where(y[:, :1] != y[:, 1:], down, across) + side
        if not fine.two_way:  # The one slot holds the message into the earlier end.
            ranks = fine.ranks[ends]
            sources = np.where(ranks[:, 0] < ranks[:, 1], *sources.T)[:, None]
        known.take(sources, 0, messages[start:stop], "clip")

    context.map_chunks(copy, len(messages), _EDGES_AT_ONCE)
