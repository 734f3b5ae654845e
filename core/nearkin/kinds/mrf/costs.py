"""The cost of a pair of labels on an edge: as a formula, a sparse list or a table."""

import math
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.errors import InputError
from nearkin.options import convert
from nearkin.record import Record


def as_costs(value: ArrayLike, name: str, dtype: type | None = np.float64) -> Array:
    """Return checked costs, of which any may be plus infinity: a hard constraint."""
    costs = as_array(value, name, dtype, infinite=True)
    if costs.dtype.kind == "f" and costs.min(initial=0) == -np.inf:
        row = np.argwhere(np.atleast_1d(costs) == -np.inf)[0, 0]
        raise InputError(f"{name} has -inf in row {row}; wanted numbers or +inf")
    return costs


def weighted(weights: Array | float, costs: Array) -> Array:
    """Return the product, in which a weight of zero cancels even an infinite cost."""
    with np.errstate(invalid="ignore"):
        product = np.asarray(weights * costs)
    product[np.isnan(product)] = 0
    return product


@attrs.frozen(eq=False, repr=False)
class Pairwise(Record):
    """The base of pairwise costs. Label ``a`` is at an edge's first site, ``b`` at its second."""

    def fitted(self, edge_count: int, label_count: int) -> Self:
        """Return these costs, once they prove to suit a model of the given size."""
        return self

    def at(self, edges: Array, a: Array, b: Array) -> Array:
        """Return the cost of each (edge, a, b). The three broadcast."""
        raise NotImplementedError

    @property
    def shared(self) -> bool:
        """Whether one table serves all edges."""
        return True

    def dense(self, label_count: int) -> Array:
        """Return the tables: (1, L, L) if ``shared``, else (m, L, L)."""
        require_memory(32 * label_count**2, "a table of pairwise costs")
        labels = np.arange(label_count)
        return self.at(np.zeros((1, 1, 1), int), labels[None, :, None], labels[None, None, :])


@attrs.frozen(eq=False, repr=False)
class Truncated(Pairwise):
    """Costs ``weight * min(|a - b| ** power, cap)``.

    Examples
    --------
    >>> Truncated(weight=20, cap=2).profile(4).tolist()
    [0.0, 20.0, 40.0, 40.0]
    """

    weight: float = 1.0
    cap: float = math.inf
    power: float = 1.0

    def __attrs_post_init__(self) -> None:
        for name, value in self._values().items():
            object.__setattr__(self, name, convert(value, float, name))
        if self.weight == -math.inf:
            raise InputError("weight is -inf; wanted a number or +inf")
        if self.cap < 0:
            raise InputError(f"cap is {self.cap}; wanted 0 or more")
        if not 0 < self.power <= 16:
            raise InputError(f"power is {self.power}; wanted over 0, and at most 16")

    def profile(self, label_count: int) -> Array:
        """Return the cost of each distance between labels, (L,)."""
        return weighted(self.weight, np.minimum(np.arange(label_count) ** self.power, self.cap))

    def at(self, edges: Array, a: Array, b: Array) -> Array:
        """Return the cost of each (edge, a, b). The three broadcast."""
        distances = np.abs(a - b)
        return np.asarray(self.profile(distances.max(initial=0) + 1).take(distances))


@attrs.frozen(eq=False, repr=False)
class Potts(Truncated):
    """Costs ``weight`` wherever the two labels differ."""

    cap: float = attrs.field(default=1.0, init=False, repr=False)
    power: float = attrs.field(default=1.0, init=False, repr=False)


@attrs.frozen(eq=False, repr=False)
class Tables(Pairwise):
    """Dense costs: (m, L, L), or (1, L, L) for all edges. Models wrap plain arrays in this."""

    costs: Array

    def fitted(self, edge_count: int, label_count: int) -> Self:
        """Return these costs, once they prove to suit a model of the given size."""
        square, shape = (label_count, label_count), self.costs.shape
        if shape not in (square, (1, *square), (edge_count, *square)):
            raise InputError(
                f"pairwise has shape {shape}; wanted {(edge_count, *square)} or {square}"
            )
        return self.replace(costs=self.costs.reshape(-1, *square))

    @property
    def shared(self) -> bool:
        """Whether one table serves all edges."""
        return len(self.costs) == 1

    def at(self, edges: Array, a: Array, b: Array) -> Array:
        """Return the cost of each (edge, a, b). The three broadcast."""
        return np.asarray(self.costs[0 if self.shared else edges, a, b])

    def dense(self, label_count: int) -> Array:
        """Return the tables: (1, L, L) if ``shared``, else (m, L, L)."""
        return self.costs


@attrs.frozen(eq=False, repr=False, init=False)
class RobustTruncated(Pairwise):
    """Kumar and Torr's model: a few compatible pairs of labels, and one cost for all others.

    Parameters
    ----------
    pairs
        (k, 3) rows of (edge, a, b), or (k, 2) rows of (a, b) that hold for every edge.
    costs
        (k,), or one number. None may be above its edge's constant.
    constant
        The cost of a pair that is not listed: one number, or (m,). It may be infinite.
    distinct
        Whether the two sites of an edge are forbidden to share a label.

    Attributes
    ----------
    starts, partners, costs, constants
        In table t, label a is compatible with ``partners[starts[t, a]:starts[t, a + 1]]``, which
        rise, at the ``costs`` in the same places. Other pairs cost ``constants[t]``.

    Examples
    --------
    >>> RobustTruncated([[0, 1]], [0.5], constant=2).dense(2).tolist()
    [[[2.0, 0.5], [2.0, 2.0]]]
    """

    starts: Array = attrs.field(repr=False)
    partners: Array = attrs.field(repr=False)
    costs: Array
    constants: Array
    distinct: bool
    per_edge: bool = attrs.field(repr=False)

    def __init__(
        self, pairs: ArrayLike, costs: ArrayLike, constant: ArrayLike, distinct: bool = False
    ) -> None:
        distinct = convert(distinct, bool, "distinct")
        per_edge = as_numbers(pairs, "pairs").shape[1:] != (2,)
        listed = as_array(pairs, "pairs", np.int32, ("k", 2 + per_edge))
        values, constants = as_costs(costs, "costs"), as_costs(constant, "constant")
        if values.shape not in ((), (len(listed),)):
            raise InputError(f"costs has shape {values.shape}; wanted ({len(listed)},)")
        if listed.min(initial=0) < 0:
            row = np.argwhere(listed < 0)[0, 0]
            raise InputError(f"pairs has {listed[row].tolist()} in row {row}; wanted 0 or more")
        edges = listed[:, 0] if per_edge else np.zeros(len(listed), np.int32)
        count, size = int(edges.max(initial=0)) + 1, int(listed[:, -2:].max(initial=0)) + 1
        if constants.ndim > per_edge or (
            constants.ndim and len(constants) <= edges.max(initial=-1)
        ):
            wanted = "one number, or one for each edge" if per_edge else "one number"
            raise InputError(f"constant has shape {constants.shape}; wanted {wanted}")
        above = values > (constants[edges] if constants.ndim else constants)
        if np.any(above):
            raise InputError(f"costs is above the constant in row {np.argmax(above)}")
        require_memory(24 * count * size, "the lists of compatible labels")

        rows, partners = edges * np.int64(size) + listed[:, -2], listed[:, -1]
        keys = rows * size + partners
        order = np.argsort(keys, kind="stable")
        repeats = order[1:][np.diff(keys[order]) == 0]
        if len(repeats):
            raise InputError(f"pairs has {listed[repeats[0]].tolist()} again in row {repeats[0]}")
        if distinct:
            order = order[listed[order, -2] != partners[order]]
        ends = np.cumsum(np.bincount(rows[order] + 1, minlength=count * size + 1))
        starts = ends[np.arange(count)[:, None] * size + np.arange(size + 1)]
        values = np.broadcast_to(values, len(listed))[order]
        self.__attrs_init__(starts, partners[order], values, constants, distinct, per_edge)

    @classmethod
    def from_tables(
        cls, tables: ArrayLike, constant: ArrayLike, distinct: bool = False
    ) -> "RobustTruncated":
        """Return the costs ``min(tables, constant)``, from tables of shape (m, L, L) or (L, L)."""
        dense = as_costs(tables, "tables")
        below = dense < as_costs(constant, "constant")[..., None, None]
        return cls(np.argwhere(below), dense[below], constant, distinct)

    def fitted(self, edge_count: int, label_count: int) -> Self:
        """Return these costs, once they prove to suit a model of the given size."""
        count, size = len(self.starts), self.starts.shape[1] - 1
        wanted = edge_count if self.per_edge else 1
        if size > label_count:
            raise InputError(f"pairs names label {size - 1}; the model has {label_count} labels")
        if count > wanted and len(self.partners):
            raise InputError(f"pairs names edge {count - 1}; the model has {edge_count} edges")
        if self.constants.shape not in ((), (wanted,)):
            raise InputError(f"constant has shape {self.constants.shape}; wanted ({wanted},)")
        starts = np.full((wanted, label_count + 1), len(self.partners))
        starts[:count, :size] = self.starts[:wanted, :-1]
        starts[:count, size:] = self.starts[:wanted, -1:]
        return self.replace(starts=starts, constants=np.full(wanted, self.constants))

    @property
    def shared(self) -> bool:
        """Whether one table serves all edges."""
        return not self.per_edge

    def at(self, edges: Array, a: Array, b: Array) -> Array:
        """Return the cost of each (edge, a, b). The three broadcast."""
        tables, a, b = np.broadcast_arrays(edges * self.per_edge, a, b)
        found: Array = self.constants[tables]
        if len(self.partners):
            low, end = self.starts[tables, a], self.starts[tables, a + 1]
            for bit in reversed(range(int((end - low).max(initial=0)).bit_length())):
                probe = low + (1 << bit)
                onward = (probe < end) & (self.partners.take(probe, mode="clip") <= b)
                low = np.where(onward, probe, low)
            listed = (low < end) & (self.partners.take(low, mode="clip") == b)
            found = np.where(listed, self.costs.take(low, mode="clip"), found)
        return np.where(a == b, np.inf, found) if self.distinct else found

    def dense(self, label_count: int) -> Array:
        """Return the tables: (1, L, L) if ``shared``, else (m, L, L)."""
        lists = self.fitted(max(len(self.starts), self.constants.size), label_count)
        require_memory(8 * len(lists.starts) * label_count**2, "the tables of pairwise costs")
        tables = np.repeat(lists.constants, label_count**2).reshape(-1, label_count, label_count)
        lengths = np.diff(lists.starts).ravel()
        rows = np.repeat(np.arange(len(lengths)), lengths)
        tables.reshape(-1, label_count)[rows, lists.partners] = lists.costs
        if self.distinct:
            tables[:, np.arange(label_count), np.arange(label_count)] = np.inf
        return tables
