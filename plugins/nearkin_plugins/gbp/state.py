"""The tables and messages of one run of GBP."""

import math

import numpy as np

from nearkin.arrays import Array, aligned_empty, aligned_zeros, require_memory
from nearkin.context import Context
from nearkin.kinds.mrf import Tables
from nearkin_plugins.gbp import GBP, _kernels, regions
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.passing import Passing

# Room for the kernels' scratch tables and rows.
_SCRATCH_TABLES, _SCRATCH_ROWS = 18, 11
# Below this many labels, trying them all is quicker than choosing among them.
_FEWEST_TO_CHOOSE = 24
# From there up, dead labels pad the rows to whole cache lines.
_LINE = 8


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
        (n, L), and then any padding.
    shortlists, everything
        For products.pxi: a row of labels for each label, and then the rows' lengths.
    """

    def __init__(
        self, original: Network, found: Array, options: GBP, summing: bool, context: Context
    ) -> None:
        model, size = original.model, original.label_count
        self.original, self.summing = original, summing
        self.dense = options.messages == "dense" or size < _FEWEST_TO_CHOOSE
        padded = size if size < _FEWEST_TO_CHOOSE else size + -size % _LINE
        dual = options.updates != "parent-to-child" and not summing
        self.damping = 0.0 if dual else options.damping

        edges, self.cycles = regions.numbered(found, model.edges)
        self.slots, count = regions.slots_of(self.cycles)
        need = 8 * padded**2 * (count + 2 * len(edges) + _SCRATCH_TABLES)
        require_memory(need, "GBP's messages")
        self.parcels = aligned_zeros((count, padded, padded), float)
        self.tables = aligned_zeros((len(edges), padded, padded), float)
        self.tables[:, size:] = self.tables[:, :, size:] = np.inf
        weights = model.weights[:, None, None]
        own = self.tables[: len(model.edges), :size, :size]
        np.multiply(weights, model.pairwise.dense(size), out=own, where=weights != 0)
        unary = np.full((original.site_count, padded), np.inf)
        unary[:, :size] = model.unary
        tabled = {"edges": edges, "pairwise": Tables(self.tables), "weights": np.ones(len(edges))}
        self.network = Network(model.replace(unary=unary, **tabled), context)
        order = self.network.natural_order()
        self.passing = Passing(
            self.network, order, summing=summing, damping=self.damping, two_way=True
        )
        self.beliefs = unary.copy()
        self.pushes = np.zeros((2 * len(edges), padded)) if dual else None

        self.stride = stride = padded + -padded % _kernels.lanes()
        self.scratch = aligned_empty([_SCRATCH_TABLES * stride + _SCRATCH_ROWS, stride], float)
        self.scratch[:] = np.inf
        self.shortlists = np.empty((padded + 1, stride), np.int32)
        self.everything = np.tile(np.arange(stride, dtype=np.int32), (padded + 1, 1))
        self.everything[-1] = size
        self.bound = -math.inf
        self._update_sites()

    @property
    def message_bytes(self) -> int:
        """The size of all tables and messages."""
        small = self.passing.messages.nbytes * (1 if self.pushes is None else 2)
        return self.parcels.nbytes + self.tables.nbytes + small

    def _update_sites(self) -> float:
        """Return the largest change in a belief, or else the bound's rise."""
        if self.pushes is None:
            self.passing.sweep(False)
            return self.passing.sweep(True, beliefs=self.beliefs)[1]
        earlier = self.bound
        self.bound = _kernels.update_sites(self)
        return self.bound - earlier

    def advance(self) -> float:
        """Run one round. Return the largest change in a belief, or the bound's for each site."""
        _kernels.update_regions(self)
        change = self._update_sites()
        if self.pushes is None:
            return change
        return change / (self.original.scale * max(len(self.beliefs), 1))
