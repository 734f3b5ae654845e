"""Orders in which to eliminate sites, so that the tables on the way stay small."""

import heapq
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

# More neighbours than this never make a table that fits.
_MOST_NEIGHBOURS = 31

Neighbours = dict[int, set[int]]


class Plan(NamedTuple):
    """An order, and the entries of all its tables together."""

    order: list[int]
    entries: float


def _eliminate(graph: Neighbours, site: int, joining: bool = True) -> set[int]:
    around = graph.pop(site)
    for other in around:
        if joining:
            graph[other] |= around
        graph[other] -= {site, other}
    return around


class Interactions:
    """Which sites share a term, and how many labels each has."""

    def __init__(self, sizes: Mapping[int, int], scopes: Iterable[Sequence[int]]) -> None:
        self.sizes = sizes
        self.graph: Neighbours = {site: set() for site in sizes}
        for scope in scopes:
            for site in scope:
                self.graph[site].update(scope)
        for site, around in self.graph.items():
            around.discard(site)

    def _copy(self) -> Neighbours:
        return {site: set(around) for site, around in self.graph.items()}

    def _entries(self, graph: Neighbours, site: int) -> float:
        if len(graph[site]) > _MOST_NEIGHBOURS:
            return math.inf
        return math.prod(map(self.sizes.__getitem__, graph[site]), start=self.sizes[site])

    def following(self, order: Iterable[int], largest: float) -> Plan:
        """Return the plan with this order, which has infinite entries if a table is too large."""
        graph, sites, total = self._copy(), list(order), 0.0
        for site in sites:
            if (entries := self._entries(graph, site)) > largest:
                return Plan([], math.inf)
            total += entries
            _eliminate(graph, site)
        return Plan(sites, total)

    def least_fill(self, largest: float, chance: random.Random) -> Plan:
        """Return the plan that always takes a site whose removal joins the fewest new pairs."""
        graph, order, total = self._copy(), [], 0.0

        def fill(site: int) -> float:
            if self._entries(graph, site) > largest:
                return math.inf
            around = graph[site]
            return sum(len(around - graph[other]) for other in around) - len(around)

        scores = {site: fill(site) for site in graph}
        heap = [(score, chance.random(), site) for site, score in scores.items()]
        heapq.heapify(heap)
        while graph:
            score, _, site = heapq.heappop(heap)
            if site not in graph or score != scores[site]:
                continue
            if score == math.inf:
                return Plan([], math.inf)
            order.append(site)
            total += self._entries(graph, site)
            for other in _eliminate(graph, site):
                scores[other] = fill(other)
                heapq.heappush(heap, (scores[other], chance.random(), other))
        return Plan(order, total)

    def block(self, largest: float, chance: random.Random) -> list[int]:
        """Return an order for most of the sites, needing no larger table if the rest are held."""
        graph, order = self._copy(), []
        heap = [(self._entries(graph, site), chance.random(), site) for site in graph]
        heapq.heapify(heap)
        while graph:
            entries, _, site = heapq.heappop(heap)
            if site not in graph or entries != self._entries(graph, site):
                continue
            if entries <= largest or not graph[site]:
                order.append(site)
                around = _eliminate(graph, site)
            else:
                heapq.heappush(heap, (entries, chance.random(), site))
                around = _eliminate(graph, chance.choice(sorted(graph[site])), joining=False)
            for other in around:
                heapq.heappush(heap, (self._entries(graph, other), chance.random(), other))
        return order
