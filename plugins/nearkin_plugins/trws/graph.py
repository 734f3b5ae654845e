"""TRW-S on any model."""

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.mrf import MRF
from nearkin_plugins.kernels.mrf.incumbent import Incumbent
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.passing import Passing


class Graph:
    """The messages on a network, with the same face as :class:`~.grid.Grid`."""

    def __init__(self, model: MRF, context: Context) -> None:
        self.network = network = Network(model, context)
        order = network.walk.order if network.walk.is_forest else network.natural_order()
        self.passing, self.best = Passing(network, order), Incumbent(network)
        ranks = self.passing.ranks[network.ends]
        earlier, later = (
            np.bincount(end(*ranks.T), minlength=len(order)) for end in (np.minimum, np.maximum)
        )
        # A node shares its belief among the chains that pass through it.
        self.shares = 1 / np.maximum(earlier, later).clip(1)[self.passing.ranks]
        self.floor = float(network.of_sites(network.unary).min(axis=1).sum())
        self.work, self.message_bytes = network.work + 20_000, self.passing.messages.nbytes

    @property
    def labels(self) -> Array:
        """The best labelling decoded so far."""
        return self.best.labels

    @property
    def energy(self) -> float:
        """The energy of ``labels``."""
        return self.best.energy

    def sweep(self, hardness: float) -> float:
        """Run one round. At a hardness of 0, return a lower bound."""
        shares = self.shares ** (1 - hardness) if hardness else self.shares
        self.passing.sweep(False, shares)
        return self.passing.sweep(True, shares)[0]

    def decode(self) -> None:
        """Label the sites from the messages, and keep the labels if they are the best so far."""
        self.best.offer(self.passing.decode())

    def beliefs(self) -> Array:
        """Return each site's belief, (n, L), at the cost of a round."""
        beliefs = self.network.unary.copy()
        self.passing.sweep(False, self.shares)
        self.passing.sweep(True, self.shares, beliefs)
        return self.network.of_sites(beliefs)
