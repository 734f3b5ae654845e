"""A model laid out for kernels."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from nearkin.arrays import Array, require_memory
from nearkin.context import Context
from nearkin.kinds.mrf import MRF, Pairwise, RobustTruncated, Truncated
from nearkin.kinds.mrf.costs import weighted
from nearkin_plugins.kernels.mrf import _kernels
from nearkin_plugins.kernels.mrf.structure import with_plain_weights

DISTANCES, TABLES, LISTS = range(3)


@attrs.frozen(eq=False)
class Pairs:
    """The costs of the model's edges, before their weights.

    Attributes
    ----------
    costs
        DISTANCES: the cost of each distance from 0, in a view that may also be read backwards;
        all beyond ``radius`` cost as the last does. TABLES: (t, L, L). LISTS: as in
        :class:`~nearkin.RobustTruncated`, with its ``starts``, ``partners`` and ``constants``.
    potentials, floors
        For sum-product: exp(floor - costs). For that and for lists: each table's least cost.
    """

    form: int
    shared: bool
    costs: Array
    radius: int = 0
    power: float = 0.0
    starts: Array | None = None
    partners: Array | None = None
    constants: Array | None = None
    distinct: bool = False
    potentials: Array | None = None
    floors: Array | None = None


def radius_of(profile: Array) -> int:
    """Return the largest distance that costs less than the furthest does, or 0."""
    return max(int(np.count_nonzero(profile < profile[-1])) - 1, 0)


def _floors(lowest: Array) -> Array:
    return np.where(np.isinf(lowest), 0, lowest)


def _pairs(costs: Pairwise, label_count: int, summing: bool) -> Pairs:
    if isinstance(costs, Truncated):
        profile = costs.profile(label_count)
        mirrored = np.concatenate([profile[:0:-1], profile])
        return Pairs(DISTANCES, True, mirrored[label_count - 1 :], radius_of(profile), costs.power)
    if isinstance(costs, RobustTruncated):
        lists = (costs.starts, costs.partners, costs.constants, costs.distinct)
        counts = costs.starts[:, -1] - costs.starts[:, 0]
        floors = costs.constants.copy()
        floors[counts > 0] = np.minimum.reduceat(costs.costs, costs.starts[counts > 0, 0])
        floors = _floors(floors)
        potentials = np.exp(floors.repeat(counts) - costs.costs) if summing else None
        return Pairs(LISTS, costs.shared, costs.costs, 0, 0, *lists, potentials, floors)
    tables = costs.dense(label_count)
    if not summing:
        return Pairs(TABLES, costs.shared, tables)
    require_memory(3 * tables.nbytes, "the tables as probabilities")
    floors = _floors(tables.min(axis=(1, 2)))
    potentials = np.exp(floors[:, None, None] - tables)
    return Pairs(TABLES, costs.shared, tables, potentials=potentials, floors=floors)


class _OutOfTimeError(Exception):
    """Unwinds a kernel whose deadline has passed."""


class Walk(NamedTuple):
    """A breadth-first walk: the nodes in its order, and what it shows of the graph."""

    order: Array
    depths: Array
    is_forest: bool
    is_bipartite: bool


class Network:
    """A pairwise graph whose nodes are the model's sites, and then its factors.

    A factor's labels are its finite entries. An edge from it to each of its sites forbids them to
    disagree, which gives the same messages as a factor graph would.

    Attributes
    ----------
    unary, places
        Node i's costs are ``unary[places[i]:places[i + 1]]``. Every site has L.
    ends
        (edges, 2): the model's edges, then (factor, site) pairs. *Half* 2e + s is end s of edge e.
    first, halves
        The halves at node i are ``halves[first[i]:first[i + 1]]``.
    members, member_places
        For each edge from a factor: the site's label in each of the factor's entries.
    """

    def __init__(self, model: MRF, context: Context, summing: bool = False) -> None:
        require_memory(16 * model.unary.size + 64 * len(model.edges), "the model's graph")
        self.model = model = with_plain_weights(model)
        self.check: Callable[[], None] = context.check
        self.site_count, self.label_count = model.unary.shape
        self.node_count = self.site_count + len(model.factors)
        self.pairs = _pairs(model.pairwise, self.label_count, summing)
        self.weights = model.weights

        entries, members, links = [], list[Array](), []
        for node, (sites, costs) in enumerate(model.factors, self.site_count):
            live = np.flatnonzero(costs < np.inf) if costs.min() < np.inf else np.zeros(1, int)
            entries.append(costs.take(live))
            members += np.unravel_index(live, costs.shape)
            links += [(node, site) for site in sites]
        self.unary = np.asarray(model.unary, np.float64).ravel()
        self.ends = model.edges
        self.sizes = np.full(self.node_count, self.label_count)
        if entries:
            self.unary = np.concatenate([self.unary, *entries])
            self.ends = np.concatenate([self.ends, links], dtype=np.int32)
            self.sizes[self.site_count :] = [len(costs) for costs in entries]
        self.places = np.concatenate([[0], np.cumsum(self.sizes)])
        self.widest = int(self.sizes.max(initial=1))
        self.members = np.concatenate([np.zeros(0, np.int32), *members], dtype=np.int32)
        self.member_places = np.cumsum([0, *map(len, members)])
        self.first = np.zeros(self.node_count + 1, np.int64)
        self.halves = np.empty(self.ends.size, np.int64)
        _kernels.link(self.ends, self.first, self.halves)

    @contextlib.contextmanager
    def until_expiry(self, context: Context) -> Iterator[None]:
        """Leave the block once time is up, even from the middle of a long kernel."""

        def check() -> None:
            context.check()
            if context.expired:
                raise _OutOfTimeError

        usual, self.check = self.check, check
        try:
            with contextlib.suppress(_OutOfTimeError):
                yield
        finally:
            self.check = usual

    @functools.cached_property
    def walk(self) -> Walk:
        """A breadth-first walk of the whole graph."""
        order, depths = np.empty(self.node_count, np.int32), np.full(self.node_count, -1, np.int32)
        _kernels.breadth_first(self, order, depths)
        is_forest = len(self.ends) + np.count_nonzero(depths == 0) == self.node_count
        return Walk(order, depths, bool(is_forest), bool(np.diff(depths[self.ends]).all()))

    @functools.cached_property
    def scale(self) -> float:
        """A typical difference between costs, against which tolerances are measured."""
        edges = np.arange(0, len(self.weights), len(self.weights) // 32 | 1)[:, None]
        labels = np.arange(min(self.label_count, 64))
        rows = self.model.pairwise.at(edges, edges % self.label_count, labels)
        steps = np.zeros(0)
        for costs in (
            self.unary[:: self.unary.size // 4096 | 1],
            weighted(self.weights[edges], rows),
        ):
            steps = np.append(steps, np.abs(np.diff(costs[np.isfinite(costs)])))
        steps = np.sort(steps[steps > 0])
        return float(steps[len(steps) // 4]) if len(steps) else 1.0

    @functools.cached_property
    def work(self) -> int:
        """Roughly the steps in a sweep that sends one message along each edge."""
        per_edge = 40 + 8 * self.label_count
        if self.pairs.form != DISTANCES:
            per_edge += self.pairs.costs.size // (
                1 if self.pairs.shared else len(self.weights) or 1
            )
        return int(1 + len(self.ends) * per_edge + 4 * len(self.members) + self.unary.size)

    def natural_order(self) -> Array:
        """Return the sites in their own order, with each factor just after its middle site."""
        keys = np.arange(self.node_count, dtype=np.float64)
        keys[self.site_count :] = [
            sorted(sites)[(len(sites) - 1) // 2] + 0.5 for sites, _ in self.model.factors
        ]
        return np.argsort(keys, kind="stable").astype(np.int32)

    def of_sites(self, values: Array) -> Array:
        """Return the sites' part, (n, L), of an array laid out as ``unary`` is."""
        return values[: self.site_count * self.label_count].reshape(-1, self.label_count)

    def room(self) -> Array:
        """Return scratch memory for a kernel."""
        return np.empty(8 * self.widest)
