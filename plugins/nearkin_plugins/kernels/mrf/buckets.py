"""Bucket elimination (Dechter 1999): the exact optimum and marginals of a model of low width.

Every table has its axes in the order of elimination. So the site that a bucket removes is always
its first axis, and adding a table to a bucket needs only a reshape.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.mrf import MRF, Factor


@attrs.frozen(eq=False)
class Terms:
    """A model as tables over its free sites, without the labels that their unary costs forbid.

    Attributes
    ----------
    live
        The labels that each free site may take. Tables are indexed by places in these.
    labels
        (n,): the label of each site that is not free.
    """

    live: dict[int, Array]
    factors: list[Factor]
    labels: Array

    @classmethod
    def of(cls, model: MRF) -> Self:
        """Return a model's terms. Those with no free site are left out."""
        allowed = model.unary < np.inf
        counts = allowed.sum(axis=1)
        live = {site: allowed[site].nonzero()[0] for site in np.flatnonzero(counts > 1).tolist()}
        labels = allowed.argmax(axis=1).astype(np.int32)
        narrowed = set(np.flatnonzero(counts < model.label_counts).tolist())
        factors = [
            Factor((i,), model.unary[i, kept].astype(np.float64)) for i, kept in live.items()
        ]
        for sites, costs in (*model.pair_factors(), *model.factors):
            for axis, site in reversed(list(enumerate(sites))):
                if site in narrowed or site not in live:
                    costs = costs.take(live.get(site, labels[site]), axis)
            if free := tuple(site for site in sites if site in live):
                factors.append(Factor(free, costs))
        return cls(live, factors, labels)

    @property
    def sizes(self) -> dict[int, int]:
        """The number of labels that each free site may take."""
        return {site: len(labels) for site, labels in self.live.items()}

    @property
    def scopes(self) -> list[tuple[int, ...]]:
        """The sites of each table."""
        return [factor.sites for factor in self.factors]

    def holding(self, labels: Array, free: Sequence[int]) -> Self:
        """Return the terms in which all but the ``free`` sites keep the given labels."""
        live = {site: self.live[site] for site in free}
        places = {
            site: min(int(np.searchsorted(kept, labels[site])), len(kept) - 1)
            for site, kept in self.live.items()
            if site not in live
        }
        factors = []
        for factor in self.factors:
            sites = tuple(site for site in factor.sites if site in live)
            if len(sites) == len(factor.sites):
                factors.append(factor)
            elif sites:
                index = tuple(places.get(site, slice(None)) for site in factor.sites)
                factors.append(Factor(sites, factor.costs[index]))
        return type(self)(live, factors, labels)


class _Bucket(NamedTuple):
    """The sum of the tables in which a site is the first to go, and their other sites."""

    site: int
    rest: tuple[int, ...]
    costs: Array


def _joined(parts: list[Factor], scope: Sequence[int], sizes: dict[int, int]) -> Array:
    # Small tables are added first, while their sum is still small.
    total, *others = (
        costs.reshape([sizes[site] if site in sites else 1 for site in scope])
        for sites, costs in sorted(parts, key=lambda part: part.costs.size)
    )
    for costs in others:
        total = total + costs
    return total


def _eliminate(
    terms: Terms, order: Sequence[int], reduce: Callable[[_Bucket], Array], context: Context
) -> None:
    """Pass each bucket, in order, to ``reduce``, which gives its costs without the first axis."""
    rank, sizes = {site: at for at, site in enumerate(order)}, terms.sizes
    waiting: dict[int, list[Factor]] = {site: [] for site in order}
    for sites, costs in terms.factors:
        axes = sorted(range(len(sites)), key=lambda axis: rank[sites[axis]])
        waiting[sites[axes[0]]].append(Factor(tuple(sites[a] for a in axes), costs.transpose(axes)))
    for site in order:
        context.check()
        parts = waiting.pop(site)
        scope = sorted({other for part in parts for other in part.sites}, key=rank.__getitem__)
        rest = tuple(scope[1:])
        reduced = reduce(_Bucket(site, rest, _joined(parts, scope, sizes)))
        if rest:
            waiting[rest[0]].append(Factor(rest, reduced))


def minimize(terms: Terms, order: Sequence[int], context: Context) -> Array:
    """Return the labels of least energy, (n,)."""
    choices: list[_Bucket] = []

    def reduce(bucket: _Bucket) -> Array:
        costs = bucket.costs
        if len(costs) == 2:
            best, least = (costs[1] < costs[0]), np.minimum(costs[0], costs[1])
        elif costs[0].size < 64:
            best, least = costs.argmin(axis=0), costs.min(axis=0)
        else:  # NumPy's argmin is slow along the first axis.
            least = costs.min(axis=0)
            best = np.zeros(least.shape, np.min_scalar_type(len(costs)))
            for label in range(1, len(costs)):
                np.putmask(best, costs[label] == least, label)
        choices.append(bucket._replace(costs=best))
        return np.asarray(least)

    _eliminate(terms, order, reduce, context)
    labels, places = terms.labels.copy(), dict[int, int]()
    for site, rest, best in reversed(choices):
        places[site] = int(best[tuple(places[other] for other in rest)])
        labels[site] = terms.live[site][places[site]]
    return labels


def marginalize(
    terms: Terms, order: Sequence[int], context: Context
) -> Iterator[tuple[int, Array]]:
    """Yield each free site with the probabilities of its live labels, in a feasible model."""
    conditionals: list[_Bucket] = []
    children: dict[int, list[_Bucket]] = {site: [] for site in order}

    def reduce(bucket: _Bucket) -> Array:
        least = bucket.costs.min(axis=0)
        odds = np.exp(np.where(np.isinf(least), 0, least) - bucket.costs)
        total = np.maximum(odds.sum(axis=0), 1)
        odds /= total
        conditionals.append(bucket._replace(costs=odds))
        if bucket.rest:
            children[bucket.rest[0]].append(conditionals[-1])
        return np.asarray(least - np.log(total))

    _eliminate(terms, order, reduce, context)
    # Going back, a bucket's table turns from P(site | rest) into P(site, rest).
    while conditionals:
        context.check()
        site, rest, joint = conditionals.pop()
        yield site, joint.reshape(len(joint), -1).sum(axis=1)
        for child in children.pop(site):
            others = tuple(axis for axis, other in enumerate(rest, 1) if other not in child.rest)
            np.multiply(child.costs, joint.sum(axis=others), out=child.costs)
