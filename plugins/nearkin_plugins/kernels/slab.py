"""Vectors to scan, with the codes that suit them: made on first need, and finer if need be."""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.coding import Coding, Form, encode, uncoded

# Coding the vectors costs as much as this many scans of them all without codes.
_SCANS_BEFORE_CODING = 4
# Lists are read once a batch, so they want far larger batches than a full scan does.
_MOST_QUERIES, _MOST_ROUTED_QUERIES = 1280, 5000


class Route(NamedTuple):
    """What sends each query to a part of the vectors.

    Attributes
    ----------
    lists
        Gives the lists for a batch of queries.
    rows, work
        For one query: about how many rows it meets, and the cost of ``lists`` in byte products.
    """

    lists: Callable[[Array], scan.Lists]
    rows: float
    work: float


@attrs.define
class Slab:
    """Some rows, and what earlier searches have learnt about them. None of it changes a result."""

    vectors: Array
    metric: Metric
    keeps_codes: bool = True
    rows_scanned: float = 0
    needs_floats: bool = False
    codings: dict[bool, Coding] = attrs.field(factory=dict)

    def _coding(self, floats: bool, context: Context) -> Coding:
        coding = self.codings.get(floats) or encode(
            self.vectors, self.metric, context, floats=floats
        )
        if self.keeps_codes:
            self.codings[floats] = coding
        return coding

    def search(
        self,
        queries: Array,
        k: int,
        limit: float,
        allowed: Array | None,
        context: Context,
        route: Route | None = None,
    ) -> tuple[Array, Array]:
        """Return the true k nearest among the rows that each query meets.

        It tries bytes; then floats, for the queries that bytes left too much to recheck.
        """
        count = len(self.vectors)
        met = count if route is None else route.rows

        # More threads get smaller batches, so that they finish together.
        most = _MOST_ROUTED_QUERIES if route else _MOST_QUERIES // min(context.workers, 3)

        def run(coding: Coding, chosen: Array, patience: int) -> tuple[Array, ...]:
            def batch(part: Array) -> tuple[Array, Array]:
                lists = None if route is None else route.lists(part)
                return scan.nearest(
                    coding, part, k, limit=limit, allowed=allowed, patience=patience, lists=lists
                )

            work = scan.work_of(coding, met, k + min(patience, met) / 8)
            work += 0 if route is None else route.work
            return scan.in_batches(batch, chosen, k, work, context, most, "searching")

        self.rows_scanned = len(queries) * met + (self.rows_scanned if self.keeps_codes else 0)
        few = self.rows_scanned <= _SCANS_BEFORE_CODING * count and self.metric != "hamming"
        if few or count <= 2 * k:
            coding = uncoded(self.vectors, self.metric)
        else:
            coding = self._coding(self.needs_floats, context)
        patience = 16 * k + 64 + int(met) // 16
        distances, rows = run(coding, queries, patience)
        left = (rows[:, 0] == scan.GAVE_UP).nonzero()[0]
        if len(left) * met > _SCANS_BEFORE_CODING * count and coding.form < Form.BITS:
            self.needs_floats = 2 * len(left) > len(queries)
            coding = self._coding(True, context)
            distances[left], rows[left] = run(coding, queries[left], patience)
            left = left[rows[left, 0] == scan.GAVE_UP]
        if len(left) * met > 8 * _SCANS_BEFORE_CODING * count:
            allowed = _without_spare_copies(self.vectors, allowed, k)
        if len(left):
            distances[left], rows[left] = run(coding, queries[left], 8 * count)
        return distances, rows


def _without_spare_copies(vectors: Array, allowed: Array | None, k: int) -> Array:
    """Return a mask of the allowed rows, less those that k earlier ones are identical to."""
    rows = np.arange(len(vectors)) if allowed is None else np.flatnonzero(allowed)
    whole = vectors.view(f"V{vectors[0].nbytes}").ravel()
    rows = rows[np.argsort(whole[rows], kind="stable")]
    ordered = whole[rows]
    mask = np.zeros(len(vectors), bool)
    mask[rows] = True
    mask[rows[k:][ordered[k:] == ordered[:-k]]] = False
    return mask
