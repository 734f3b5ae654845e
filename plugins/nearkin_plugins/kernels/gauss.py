"""Gaussian sums over scattered points, pair by pair: for the plain sum, and for samples of it."""

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.kinds.positions import Positions
from nearkin.record import Record
from nearkin_plugins.kernels import _gauss

#: The queries that are summed for together.
BLOCK = 32

PLAIN, SPLIT, LIFTED = range(3)

_LIFTED_REACH = 100  # sigmas from the centre, within which dot products lose under 1% of a weight
_SINGLE_PRECISION_REACH = 500  # sigmas from the centre
_ROWS_AT_ONCE = 1 << 14


def padded(rows: Array, mode: str = "edge") -> Array:
    """Return whole blocks of rows: the last row repeated, or zeros if the mode is "constant"."""
    spare = -len(rows) % BLOCK
    filling = rows[-1:].repeat(spare, axis=0)
    return np.concatenate([rows, filling if mode == "edge" else 0 * filling]) if spare else rows


@attrs.frozen(eq=False, repr=False)
class Cloud(Record):
    """A problem's sources and queries as float32 rows, padded to whole blocks.

    Attributes
    ----------
    form
        What a row holds. PLAIN: the coordinates. SPLIT: their leading parts, then their remainders,
        so that differences stay precise far from the origin. LIFTED: see :meth:`roughened`.
    """

    sources: Array
    queries: Array
    form: int

    @classmethod
    def of(cls, problem: nk.FilterProblem, context: nk.Context) -> "Cloud":
        """Return the points, about their centre."""
        low, high = problem.bounds
        split = bool((high - low).max() > 2 * _SINGLE_PRECISION_REACH)

        def rows_of(points: Positions) -> Array:
            shape = len(points) + -len(points) % BLOCK, 1 + split, problem.dimension
            require_memory(8 * shape[0] * shape[1] * shape[2], "the filter")
            rows = np.empty(shape, np.float32)

            def fill(start: int, stop: int) -> None:
                exact = points.columns(start, stop).T - (low + high) / 2
                rows[start:stop, 0] = exact
                if split:
                    rows[start:stop, 1] = exact - rows[start:stop, 0]

            context.map_chunks(fill, len(points), _ROWS_AT_ONCE)
            rows[len(points) :] = rows[len(points) - 1]
            return rows.reshape(len(rows), -1)

        sources = rows_of(problem.positions)
        queries = sources if problem.queries is None else rows_of(problem.queries)
        return cls(sources, queries, SPLIT if split else PLAIN)

    def roughened(self) -> "Cloud":
        """Return a cloud that sums in half the time with weights good to 3%, if there is one.

        Two more coordinates make the exponent of a weight a dot product.
        """
        sets = self.sources, self.queries
        sources, queries = (np.einsum("ij,ij->i", rows, rows) / -2 for rows in sets)
        if self.form != PLAIN or min(sources.min(), queries.min()) < _LIFTED_REACH**2 / -2:
            return self
        return Cloud(
            np.column_stack([self.sources, sources, np.ones_like(sources)]),
            np.column_stack([self.queries, np.ones_like(queries), queries]),
            LIFTED,
        )

    def add_sums(
        self, values: Array, first: int, runs: Array, factors: Array, length: int, out: Array
    ) -> None:
        """Add to the rows of ``out`` that belong to the query blocks from ``first`` on.

        Parameters
        ----------
        values, out
            float32, with a row for each source and for each query, padding included.
        runs, factors, length
            (blocks, k) of int32 and float32: a block takes the ``length`` sources from each
            ``run * length``, times the factor. The length is a multiple of 4.
        """
        scratch = aligned_empty((self.sources.shape[1] + values.shape[1], BLOCK), np.float32)
        queries, out = self.queries[first * BLOCK :], out[first * BLOCK :]
        _gauss.add_sums(
            queries, self.sources, self.form, values, runs, factors, length, scratch, out
        )
