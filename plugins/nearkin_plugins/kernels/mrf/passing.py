"""Messages on a network, and the sweeps that update them."""

import numpy as np

from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels.mrf import _kernels
from nearkin_plugins.kernels.mrf.network import Network


class Passing:
    """Sequential message passing, in one order of the nodes.

    A forward sweep sends from each node to its later neighbours, and a backward sweep to its
    earlier ones. A node reads a message only between the times that it is sent and answered, so
    one slot serves both directions of an edge, unless damping needs the old message.

    Attributes
    ----------
    messages, slots
        The message into the node at a half starts at ``messages[slots[half]]``.
    """

    def __init__(
        self,
        network: Network,
        order: Array,
        *,
        summing: bool = False,
        damping: float = 0.0,
        two_way: bool = False,
    ) -> None:
        self.network, self.order, self.summing, self.damping = network, order, summing, damping
        self.ranks = np.empty_like(order)
        self.ranks[order] = np.arange(len(order))
        self.two_way = two_way or damping > 0
        if network.node_count == network.site_count:
            halves, size = network.ends.size, network.label_count
            self.slots = np.arange(halves)
            self.slots >>= not self.two_way
            self.slots *= size
            total = size * (halves if self.two_way else halves // 2)
        else:
            sizes = network.sizes[network.ends]
            sizes = sizes.ravel() if self.two_way else np.maximum(*sizes.T)
            starts, total = np.cumsum(sizes) - sizes, int(sizes.sum())
            self.slots = starts if self.two_way else np.repeat(starts, 2)
        require_memory(8 * (total + 2 * network.unary.size), "the messages")
        self.messages = np.zeros(total)
        self.room = network.room()

    def sweep(
        self, backward: bool, shares: Array | None = None, beliefs: Array | None = None
    ) -> tuple[float, float]:
        """Update half of the messages.

        Parameters
        ----------
        backward
            The direction.
        shares
            The fraction of each node's belief that a message carries; all of it by default.
        beliefs
            Laid out as the network's unary costs, and overwritten.

        Returns
        -------
        taken, residual
            What normalising took off: a lower bound, if no node gives out more than its whole
            belief. And the largest relative change in ``beliefs``.
        """
        return _kernels.sweep(self.network, self, backward, shares, beliefs)

    def decode(self) -> Array:
        """Return a label for each node, after a backward sweep."""
        labels = np.empty(self.network.node_count, np.int32)
        _kernels.decode(self.network, self, labels)
        return labels


def probabilities(beliefs: Array) -> Array:
    """Return exp(-beliefs), (n, L), scaled to sum to 1 at each site that has a live label."""
    lowest = beliefs.min(axis=1, keepdims=True)
    odds: Array = np.exp(np.where(np.isinf(lowest), 0, lowest) - beliefs)
    odds /= np.maximum(odds.sum(axis=1, keepdims=True), 1)
    return odds
