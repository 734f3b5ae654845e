"""Coarse-to-fine on grids, after Felzenszwalb and Huttenlocher (IJCV 2006)."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.mrf import MRF
from nearkin_plugins.kernels.mrf.passing import Passing

_SMALLEST_SIDE = 8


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


def inherit(fine: Passing, coarse: Passing) -> None:
    """Give each site the messages of its block, at half strength: a block's side has two edges."""
    network = fine.network
    width, (blocks_down, blocks_across) = network.model.shape[1], coarse.network.model.shape
    y, x = np.divmod(network.ends, width)
    side, vertical = np.arange(2), (y[:, :1] != y[:, 1:])
    across = y // 2 * (blocks_across - 1) + np.clip(x // 2 - side, 0, blocks_across - 2)
    down = np.clip(y // 2 - side, 0, blocks_down - 2) * blocks_across + x // 2
    sources = 2 * np.where(vertical, blocks_down * (blocks_across - 1) + down, across) + side
    if not fine.two_way:  # The one slot holds the message into the earlier end.
        ranks = fine.ranks[network.ends]
        sources = np.where(ranks[:, 0] < ranks[:, 1], *sources.T)
    known = np.where(np.isinf(coarse.messages), 0, coarse.messages / 2)
    rows = (-1, network.label_count)
    known.reshape(rows).take(sources.ravel(), 0, fine.messages.reshape(rows), "clip")
