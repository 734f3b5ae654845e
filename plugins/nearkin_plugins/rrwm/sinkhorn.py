"""Sinkhorn's balancing: rows, then columns, are scaled to sum to 1 until little changes.

Where the graphs differ in size, the smaller gains one slack node, which sums to the difference.
"""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty
from nearkin_plugins.rrwm import _kernels

_MOST_PASSES = 1000
_WORK_PER_CALL = 1 << 26


def _batches(size: int) -> list[int]:
    """Split the passes into calls that are short enough to interrupt."""
    at_once = max(1, _WORK_PER_CALL // size)
    return [min(at_once, _MOST_PASSES - done) for done in range(0, _MOST_PASSES, at_once)]


def _totals(count: int, slack: int, size: int) -> Array:
    totals = np.zeros(size, np.float32)
    totals[:count] = 1
    totals[count : count + (slack > 0)] = slack
    return totals


class TableBalancer:
    """Balances all n_a x n_b candidates, by factors for the rows and columns of a fixed table."""

    def __init__(self, problem: nk.GraphProblem) -> None:
        self.shape = n_a, n_b = problem.n_a, problem.n_b
        rows, columns, lanes = n_a + (n_b > n_a), n_b + (n_a > n_b), _kernels.lanes()
        self.table = aligned_empty((rows + -rows % lanes, columns + -columns % lanes), np.float32)
        self.table[:] = 0
        self.table[:rows, :columns] = 1e-13  # The slack's own value cancels in the first pass.
        self.row_totals = _totals(n_a, n_b - n_a, len(self.table))
        self.column_totals = _totals(n_b, n_a - n_b, self.table.shape[1])
        self.rows, self.columns = (np.empty((2, size), np.float32) for size in self.table.shape)
        self.batches = _batches(self.table.size)

    def balance(self, values: Array, tolerance: float, context: nk.Context) -> Array:
        """Return positive ``values``, one for each candidate, balanced."""
        out = np.empty_like(values)
        for done, passes in enumerate(self.batches):
            context.check()
            settled = _kernels.balance_table(self, None if done else values, out, tolerance, passes)
            if settled or context.expired:
                break
        return out


class ListBalancer:
    """Balances listed candidates in place: lists may allow no balance, and factors would overflow.

    Nodes without a candidate take no part.
    """

    def __init__(self, problem: nk.GraphProblem) -> None:
        a, b = (np.unique(side, return_inverse=True)[1] for side in problem.pairs().T)
        n_a, n_b = a.max() + 1, b.max() + 1
        if n_b > n_a:
            a, b = np.append(a, np.full(n_b, n_a)), np.append(b, np.arange(n_b))
        elif n_a > n_b:
            a, b = np.append(a, np.arange(n_a)), np.append(b, np.full(n_a, n_b))
        self.order = np.argsort(a, kind="stable")
        self.places = np.argsort(self.order)[: problem.size]
        self.starts = np.append(0, np.bincount(a).cumsum())
        self.columns = b[self.order].astype(np.int32)
        self.row_totals = _totals(n_a, n_b - n_a, a.max() + 1)
        self.column_totals = _totals(n_b, n_a - n_b, b.max() + 1)
        self.batches = _batches(4 * len(a))

    def balance(self, values: Array, tolerance: float, context: nk.Context) -> Array:
        """Return positive ``values``, one for each candidate, balanced."""
        entries = np.full((2, len(self.order)), 1e-13, np.float32)
        entries[0, self.places] = values
        factors = np.empty((2, len(self.column_totals)), np.float32)
        lists = self.starts, self.columns, self.row_totals, self.column_totals
        for passes in self.batches:
            context.check()
            if (
                _kernels.balance_lists(entries, *lists, factors, tolerance, passes)
                or context.expired
            ):
                break
        return np.asarray(entries[0, self.places])
