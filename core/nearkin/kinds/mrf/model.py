"""The Markov random field: costs on sites, on edges and on larger groups of sites."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, Self, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, require_memory
from nearkin.errors import FormatError, InputError, TooLargeError
from nearkin.io import uai
from nearkin.io.files import PathLike
from nearkin.kinds.mrf.costs import Pairwise, Potts, as_costs, weighted
from nearkin.kinds.mrf.edges import as_edges, as_pairwise, as_weights, grid_edges, without_repeats
from nearkin.kinds.mrf.factors import Factor, add_singles, as_factors, pairs_as_edges
from nearkin.kinds.mrf.inference import Model

#: Observed labels: {site: label}, or (k, 2) rows of the same.
Evidence: TypeAlias = Mapping[int, int] | ArrayLike

MOST_SITES = 2**29


def _as_unary(unary: ArrayLike, axes: Sequence[str]) -> Array:
    costs = as_costs(unary, "unary", None)
    if costs.ndim != len(axes) or not costs.shape[-1]:
        raise InputError(f"unary has shape {costs.shape}; wanted ({', '.join(axes)}), with L > 0")
    if costs.size > MOST_SITES * costs.shape[-1]:
        raise TooLargeError(f"unary has shape {costs.shape}; the limit is {MOST_SITES:,} sites")
    if costs.dtype not in (np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64):
        costs = costs.astype(np.float32 if costs.itemsize <= 2 else np.float64)
    return costs.reshape(-1, costs.shape[-1])


def _unary_and_counts(unary: ArrayLike) -> tuple[Array, Array]:
    """Pad rows of different lengths with infinite costs."""
    if isinstance(unary, list | tuple) and all(hasattr(row, "__len__") for row in unary):
        counts = np.array([len(row) for row in unary], np.int32)
        if len(counts) and counts.min() != counts.max():
            if not counts.all():
                raise InputError(f"unary has no labels in row {counts.argmin()}")
            require_memory(9 * len(counts) * int(counts.max()), "the unary costs")
            padded = np.full((len(counts), counts.max()), np.inf)
            for site, row in enumerate(unary):
                padded[site, : counts[site]] = as_array(
                    row, f"row {site} of unary", None, ("L",), infinite=True
                )
            return _as_unary(padded, "nL"), counts
    costs = _as_unary(unary, "nL")
    return costs, np.full(len(costs), costs.shape[1], np.int32)


@attrs.frozen(eq=False, repr=False, init=False)
class MRF(Model):
    """Costs to minimise. Probabilities are proportional to exp(-energy).

    Any cost may be infinite, which makes it a hard constraint.

    Parameters
    ----------
    unary
        (n, L), or n rows of different lengths where the sites differ in their label counts.
    edges
        (m, 2) sites. Repeats add up.
    pairwise
        (m, L, L), one (L, L) table for all edges, or a :class:`Truncated`, :class:`Potts` or
        :class:`RobustTruncated`. Rows belong to an edge's first site.
    weights
        (m,), multiplying each edge's costs.
    factors
        (sites, costs) pairs, where the costs have one axis for each of the sites.
    evidence
        {site: label}, for the sites whose labels are known.

    Attributes
    ----------
    unary, label_counts
        (n, L) and (n,). A label that a site lacks, or that evidence rules out, costs infinity.
    edges, pairwise, weights
        As given, but with each pair of sites joined at most once.
    factors
        Those that are neither in ``unary`` nor among the edges.
    grid_shape
        (H, W) if made by :meth:`grid`. Its horizontal edges come first, row by row.
    evidence, unobserved
        (k, 2) sites and labels, and those sites' (k, L) unary costs before they were observed.

    Examples
    --------
    >>> MRF([[0, 5], [2, 1, 4]], [[0, 1]], Potts(3)).energy([0, 1])
    4.0
    """

    unary: Array
    label_counts: Array = attrs.field(repr=False)
    edges: Array
    pairwise: Pairwise
    weights: Array = attrs.field(repr=False)
    factors: tuple[Factor, ...] = attrs.field(default=(), repr=False)
    grid_shape: tuple[int, int] | None = None
    evidence: Array | None = None
    unobserved: Array | None = attrs.field(default=None, repr=False)

    def __init__(
        self,
        unary: ArrayLike,
        edges: ArrayLike = (),
        pairwise: Pairwise | ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        factors: Iterable[tuple[ArrayLike, ArrayLike]] = (),
        evidence: Evidence | None = None,
    ) -> None:
        costs, counts = _unary_and_counts(unary)
        label_count = costs.shape[1]
        ends = as_edges(edges, len(costs))
        if pairwise is None and len(ends):
            raise InputError("pairwise is missing; wanted the costs of the edges")
        checked = as_factors(factors, counts)
        costs = add_singles(costs, checked)
        larger = [factor for factor in checked if len(factor.sites) > 1]
        if pairwise is None:
            ends, tables, larger = pairs_as_edges(larger, label_count)
            pairwise, weights = tables if len(ends) else Potts(0), None
        scales = as_weights(weights, "weights", (len(ends),))
        merged = without_repeats(
            ends, as_pairwise(pairwise, scales, label_count), scales, label_count
        )
        self.__attrs_init__(costs, counts, *merged, tuple(larger))
        if evidence is not None:
            self.__attrs_init__(**self.observe(evidence)._values())

    @classmethod
    def grid(
        cls,
        unary: ArrayLike,
        pairwise: Pairwise | ArrayLike,
        *,
        horizontal: ArrayLike | None = None,
        vertical: ArrayLike | None = None,
    ) -> Self:
        """Return a model on a 4-connected grid.

        Parameters
        ----------
        unary
            (H, W, L).
        pairwise
            A structured cost, or a table whose rows belong to the left or upper site.
        horizontal, vertical
            The weights of the edges, (H, W - 1) and (H - 1, W).
        """
        costs = _as_unary(unary, "HWL")
        height, width, label_count = np.shape(unary)
        across = as_weights(horizontal, "horizontal", (height, max(width - 1, 0)))
        down = as_weights(vertical, "vertical", (max(height - 1, 0), width))
        weights = np.concatenate([across, down])
        model = cls.__new__(cls)
        model.__attrs_init__(
            costs,
            np.full(len(costs), label_count, np.int32),
            grid_edges(height, width),
            as_pairwise(pairwise, weights, label_count),
            weights,
            grid_shape=(height, width),
        )
        return model

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a labelling: (n,), or (H, W) for a grid."""
        return self.grid_shape or (len(self.unary),)

    @property
    def label_count(self) -> int:
        """L: the most labels that any site has."""
        return int(self.unary.shape[1])

    def grid_weights(self) -> tuple[Array, Array]:
        """Return the weights of a grid's edges: horizontal (H, W - 1) and vertical (H - 1, W)."""
        height, width = self.shape
        across, down = np.split(self.weights, [height * max(width - 1, 0)])
        return across.reshape(height, max(width - 1, 0)), down.reshape(max(height - 1, 0), width)

    def energy(self, labels: ArrayLike) -> float:
        """Return the total cost of a labelling, which has the model's shape."""
        chosen = as_array(labels, "labels", np.int64, self.shape).ravel()
        outside = (chosen < 0) | (chosen >= self.label_counts)
        if outside.any():
            site = outside.argmax()
            raise InputError(
                f"labels has {chosen[site]} at site {site}; "
                f"wanted 0 to {self.label_counts[site] - 1}"
            )
        places = np.arange(0, self.unary.size, self.label_count) + chosen
        total = self.unary.take(places).sum(dtype=np.float64)
        pairs = self.pairwise.at(np.arange(len(self.edges)), *chosen.take(self.edges).T)
        total += weighted(self.weights, pairs).sum()
        return float(total + sum(costs[tuple(chosen[list(s)])] for s, costs in self.factors))

    def observe(self, evidence: Evidence) -> Self:
        """Return this model with some labels known. A grid's sites are numbered row by row."""
        rows = list(evidence.items()) if isinstance(evidence, Mapping) else evidence
        known = as_array(rows, "evidence", np.int64, ("k", 2))
        if not len(known):
            return self
        sites, labels = known.T
        counts = np.pad(self.label_counts, (0, 1))[np.clip(sites, -1, len(self.unary))]
        if (outside := (labels < 0) | (labels >= counts)).any():
            site, label = known[outside.argmax()]
            raise InputError(
                f"evidence gives site {site} label {label}; the model has no such pair"
            )
        unary = self._unobserved_unary()
        known = np.unique(known if self.evidence is None else [*self.evidence, *known], axis=0)
        sites, labels = known.T
        if (twice := np.diff(sites) == 0).any():
            raise InputError(f"evidence gives site {sites[twice.argmax()]} two labels")
        unobserved, kept = unary[sites], unary[sites, labels]
        unary[sites] = np.inf
        unary[sites, labels] = kept
        return self.replace(unary=unary, evidence=known, unobserved=unobserved)

    def _unobserved_unary(self) -> Array:
        unary = self.unary.astype(np.promote_types(self.unary.dtype, np.float32))
        if self.evidence is not None:
            unary[self.evidence[:, 0]] = self.unobserved
        return unary

    def pair_factors(self) -> Iterator[Factor]:
        """Yield each edge's weighted costs as a factor."""
        tables = self.pairwise.dense(self.label_count)
        counts = self.label_counts.tolist()
        for edge, ((i, j), weight) in enumerate(zip(self.edges.tolist(), self.weights.tolist())):
            table = tables[edge % len(tables), : counts[i], : counts[j]]
            yield Factor((i, j), table if weight == 1 else weighted(weight, table))

    @classmethod
    def read(cls, path: PathLike, evidence: PathLike | Mapping[int, int] | None = None) -> Self:
        """Read a MARKOV or BAYES model in the UAI format. Costs are -ln of its tables.

        Parameters
        ----------
        path
            The model.
        evidence
            An evidence file, or {site: label}.
        """
        counts, factors = uai.read_model(path)
        require_memory(16 * len(counts) * max(counts, default=1), f"the model in {path}")
        unary = [np.zeros(count) for count in counts] or np.zeros((0, 1))
        try:
            model = cls(unary, factors=factors)
        except TooLargeError:
            raise
        except InputError as error:
            raise FormatError(f"{path}: {error}") from error
        if isinstance(evidence, str | os.PathLike):
            return model.observe(uai.read_evidence(evidence))
        return model if evidence is None else model.observe(evidence)

    def save(
        self,
        path: PathLike,
        evidence: PathLike | None = None,
        network: Literal["MARKOV", "BAYES"] = "MARKOV",
    ) -> None:
        """Write the model in the UAI format.

        Parameters
        ----------
        path
            Where the model goes.
        evidence
            Where the evidence goes. Without this, it becomes zeros in the model's tables.
        network
            "BAYES" needs each site to be the last of one table, which sums to 1 over that site.
        """
        require_memory(24 * len(self.edges) * self.label_count**2, "the model as text")
        unary = self.unary if evidence is None else self._unobserved_unary()
        counts = self.label_counts.tolist()
        singles = (Factor((site,), row[: counts[site]]) for site, row in enumerate(unary))
        factors = [*(f for f in singles if f.costs.any()), *self.pair_factors(), *self.factors]
        uai.write_model(path, counts, factors, network)
        if evidence is not None:
            uai.write_evidence(
                evidence, np.zeros((0, 2)) if self.evidence is None else self.evidence
            )
