"""The tables and messages of one run of GBP."""

import math

import numpy as np

from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.context import Context
from nearkin.kinds.mrf import Tables
from nearkin_plugins.gbp import GBP, _kernels, regions
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.passing import Passing

# Room for the kernels' scratch tables and rows.
_SCRATCH_TABLES, _SCRATCH_ROWS = 19, 18
# Below this many labels, trying them all is quicker than choosing among them.
_FEWEST_TO_CHOOSE = 12


class State:
    """GBP on one model, a round at a time.

    Attributes
    ----------
    original, network
        The model, and its graph with a table for each edge: the edge's own costs plus the messages
        from its regions. A pair found to be impossible is infinite there, and 0 in the messages.
    cycles, slots, parcels
        For each side of each region: its first half, and where its message is among the parcels.
    passing
        The messages from edges to sites.
    pushes
        In dual ascent, what each site has moved into each of its edges; else None.
    beliefs
        (n, L).
    """

    def __init__(
        self, original: Network, found: Array, options: GBP, summing: bool, context: Context
    ) -> None:
        model, size = original.model, original.label_count
        self.original, self.summing = original, summing
        self.dense = options.messages == "dense" or size < _FEWEST_TO_CHOOSE
        dual = options.updates != "parent-to-child" and not summing
        self.damping = 0.0 if dual else options.damping

        edges, self.cycles = regions.numbered(found, model.edges)
        self.slots, count = regions.slots_of(self.cycles)
        require_memory(8 * size**2 * (count + 2 * len(edges) + _SCRATCH_TABLES), "GBP's messages")
        self.parcels = np.zeros((count, size, size))
        self.tables = np.zeros((len(edges), size, size))
        weights = model.weights[:, None, None]
        own = self.tables[: len(model.edges)]
        np.multiply(weights, model.pairwise.dense(size), out=own, where=weights != 0)
        self.network = Network(
            model.replace(edges=edges, pairwise=Tables(self.tables), weights=np.ones(len(edges))),
            context,
        )
        order = self.network.natural_order()
        self.passing = Passing(
            self.network, order, summing=summing, damping=self.damping, two_way=True
        )
        self.beliefs = original.of_sites(original.unary).copy()
        self.pushes = np.zeros((2 * len(edges), size)) if dual else None

        self.stride = size + -size % _kernels.lanes()
        self.scratch = aligned_empty([(_SCRATCH_TABLES * size + _SCRATCH_ROWS), self.stride], float)
        self.scratch[:] = np.inf
        self.shortlists = np.empty((size + 1, self.stride), np.int32)
        self.bound = -math.inf
        self._update_sites()

    @property
    def message_bytes(self) -> int:
        """The size of all tables and messages."""
        small = self.passing.messages.nbytes * (1 if self.pushes is None else 2)
        return self.parcels.nbytes + self.tables.nbytes + small

    def _update_sites(self) -> float:
        if self.pushes is None:
            self.passing.sweep(False)
            return self.passing.sweep(True, beliefs=self.beliefs)[1]
        earlier = self.bound
        self.bound = _kernels.update_sites(self)
        return (self.bound - earlier) / (self.original.scale * max(len(self.beliefs), 1))

    def advance(self) -> float:
        """Run one round. Return the largest change in a belief or, if dual, the bound's per site."""
        _kernels.update_regions(self)
        return self._update_sites()
