"""The best labelling so far, and a search for a feasible one where decoding finds none."""

import math

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin_plugins.kernels.mrf import _kernels
from nearkin_plugins.kernels.mrf.network import Network

_RESTARTS = 24
_FIRST_BUDGET = 100_000


class SearchState:
    """The memory of one backtracking search; search.pxi describes it."""

    def __init__(self, network: Network) -> None:
        self.domains = np.where(network.unary < np.inf, 0, np.inf)
        self.trail = np.empty(network.unary.size, np.int64)
        self.queue = np.empty(network.node_count + 1, np.int32)
        self.queued = np.zeros(network.node_count, bool)
        self.marks = np.empty(network.site_count, np.int64)
        self.room = network.room()


def live_labels(network: Network, site: int, label: int) -> Array | None:
    """Return bool (n, L): what the hard constraints leave once a site has a label, if anything."""
    state = SearchState(network)
    domains = network.of_sites(state.domains)
    domains[site, :label] = domains[site, label + 1 :] = np.inf
    return domains == 0 if _kernels.propagate(network, state, site) else None


class Incumbent:
    """Keeps the labelling of least energy among those offered.

    Attributes
    ----------
    nodes
        A label for each node of the network.
    hopeless
        Whether the model is proved to have no feasible labelling.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.nodes = np.zeros(network.node_count, np.int32)
        self.energy = math.inf
        self.hopeless = False

    @property
    def labels(self) -> Array:
        """The sites' labels, each of them one that its site has."""
        model = self.network.model
        return np.asarray(np.minimum(self.nodes[: len(model.unary)], model.label_counts - 1))

    def offer(self, labels: Array) -> float:
        """Consider a labelling of the sites, or of all the nodes, and return its energy."""
        nodes = np.zeros_like(self.nodes)
        nodes[: len(labels)] = labels
        energy = _kernels.energy(self.network, nodes)
        if energy < self.energy or self.energy == math.inf:
            self.nodes, self.energy = nodes, energy
        return energy

    def make_feasible(self, beliefs: Array, context: Context) -> None:
        """If no feasible labelling is known, search for one, led by the sites' (n, L) beliefs.

        Each restart has longer to run, and begins with the sites that met the most dead ends.
        """
        conflicts = np.zeros(self.network.site_count, np.int64)
        labels = np.zeros(self.network.site_count, np.int32)
        total = 0
        for restart in range(_RESTARTS):
            if self.energy < math.inf or self.hopeless or (restart and context.expired):
                return
            order = np.argsort(-conflicts, kind="stable").astype(np.int32)
            conflicts //= 2
            budget = int(_FIRST_BUDGET * 1.35**restart)
            state, preferences = SearchState(self.network), np.minimum(beliefs, 1e300)
            outcome = _kernels.find_feasible(
                self.network, state, order, preferences, conflicts, labels, budget
            )
            self.hopeless = outcome == 0
            if outcome == 1:
                self.offer(labels)
            if (total := total + self.network.work) > 1e9:
                return
