"""Tables of costs over any number of sites."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, read_only
from nearkin.errors import InputError
from nearkin.kinds.mrf.costs import as_costs

# Pairs become edges unless padding their tables to (L, L) would waste this much.
_MOST_PADDING = 8
_SMALL = 1 << 20


class Factor(NamedTuple):
    """Costs with one axis for each of ``sites``, as long as that site has labels."""

    sites: tuple[int, ...]
    costs: Array


def as_factors(factors: Iterable[tuple[ArrayLike, ArrayLike]], counts: Array) -> list[Factor]:
    """Return checked factors, for sites with the given label counts."""
    checked = []
    for number, factor in enumerate(factors):
        name = f"factor {number}"
        if not isinstance(factor, Sequence) or len(factor) != 2:
            raise InputError(f"{name} is not a pair; wanted (sites, costs)")
        sites = tuple(as_array(factor[0], f"the sites of {name}", np.int64, ("k",)).tolist())
        if len(set(sites)) < len(sites) or not all(0 <= site < len(counts) for site in sites):
            raise InputError(
                f"{name} joins {sites}; wanted different sites from 0 to {len(counts) - 1}"
            )
        costs, shape = as_costs(factor[1], name), tuple(counts[list(sites)].tolist())
        if costs.shape != shape:
            raise InputError(f"{name} has shape {costs.shape}; wanted {shape}")
        checked.append(Factor(sites, read_only(costs)))
    return checked


def add_singles(unary: Array, factors: Iterable[Factor]) -> Array:
    """Return the unary costs plus those of the factors with fewer than two sites."""
    singles = [factor for factor in factors if len(factor.sites) < 2]
    if singles:
        unary = unary.astype(np.float64)
    for sites, costs in singles:
        if sites:
            unary[sites[0], : len(costs)] += costs
        else:
            unary[:1] += costs
    return unary


def pairs_as_edges(factors: list[Factor], label_count: int) -> tuple[Array, Array, list[Factor]]:
    """Return edges and tables for the factors of two sites, and the factors that remain."""
    pairs = [factor for factor in factors if len(factor.sites) == 2]
    padded = len(pairs) * label_count**2
    if padded > max(_SMALL, _MOST_PADDING * sum(pair.costs.size for pair in pairs)):
        pairs = []
    tables = np.zeros((len(pairs), label_count, label_count))
    for table, (_, costs) in zip(tables, pairs):
        table[: costs.shape[0], : costs.shape[1]] = costs
    edges = np.array([pair.sites for pair in pairs], np.int32).reshape(-1, 2)
    return edges, tables, [f for f in factors if len(f.sites) != 2] if pairs else factors
