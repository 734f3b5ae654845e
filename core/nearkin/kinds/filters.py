"""Filters: from positions to the sums of values under the weights ``exp(-|p - q|^2 / 2)``."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin import dispatch
from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError
from nearkin.io.images import to_dtype
from nearkin.kinds.positions import Positions, drawn_together
from nearkin.options import convert
from nearkin.progress import Progress
from nearkin.record import Record

_SCALED_AT_ONCE = 1 << 21

FilterChoice = Annotated[Choice, Role("filters")]


def _as_positions(positions: Positions | ArrayLike) -> Positions:
    return Positions.of(positions)


@attrs.frozen(eq=False, repr=False)
class FilterProblem(Record):
    """The points that hold values, and those at which the filter is read.

    Attributes
    ----------
    positions, queries
        :class:`Positions` of one dimension. Without queries, the filter is read at the positions.
    normalize
        Whether weighted means are wanted. Plain sums ask more of an approximation.
    channels
        Roughly how many channels will be filtered in all, for choosing a method.
    """

    positions: Positions = attrs.field(converter=_as_positions)
    queries: Positions | None = None
    normalize: bool = True
    channels: int = 4

    def __attrs_post_init__(self) -> None:
        sets = [self.positions]
        if self.queries is not None:
            sets.append(Positions.of(self.queries, "queries"))
            if sets[1].dimension != self.dimension:
                raise InputError(
                    f"queries have {sets[1].dimension} dimensions; wanted {self.dimension}, "
                    "as positions have"
                )
        for name, points in zip(("positions", "queries"), drawn_together(*sets)):
            object.__setattr__(self, name, points)
        object.__setattr__(self, "normalize", convert(self.normalize, bool, "normalize"))
        object.__setattr__(self, "channels", max(convert(self.channels, int, "channels"), 1))

    @property
    def dimension(self) -> int:
        """The number of coordinates in a position."""
        return self.positions.dimension

    @property
    def readout(self) -> Positions:
        """The queries, or else the positions."""
        return self.positions if self.queries is None else self.queries

    @property
    def bounds(self) -> Array:
        """(2, dimension): the corners of a box that holds all positions and queries."""
        both = np.stack([self.positions.bounds, self.readout.bounds])
        return np.stack([both[:, 0].min(axis=0), both[:, 1].max(axis=0)])


@attrs.frozen(eq=False, repr=False)
class Filter(Record):
    """A Gaussian filter, built once and applied to many sets of values.

    A method returns a subclass that defines :meth:`sums`, and :meth:`means` or :meth:`reader` if it
    can better the defaults. They trust their arguments, which are C-contiguous and not empty.

    Attributes
    ----------
    method
        The method that built it.
    """

    problem: FilterProblem
    method: str = attrs.field(default="", kw_only=True)

    def sums(self, values: Array, out: Array, context: Context) -> None:
        """Write the weighted sums of float32 ``values`` (n, c) to float32 ``out`` (m, c)."""
        raise NotImplementedError

    def means(self, values: Array, out: Array, context: Context) -> None:
        """Write the weighted means, or 0 where there is no weight; each array may be uint8 too."""
        counted = np.ones((len(values), values.shape[1] + 1), np.float32)
        counted[:, :-1] = values
        sums = np.empty((len(out), counted.shape[1]), np.float32)
        self.sums(counted, sums, context)
        out[:] = to_dtype(sums[:, :-1] / np.maximum(sums[:, -1:], np.float32(1e-35)), out.dtype)

    def reader(
        self, values: Array, scales: Array, room: Array, context: Context
    ) -> Callable[[int, int], Array]:
        """Return ``read(start, stop)``: those rows of ``scales * sums(scales * values)``.

        This serves iterations, which overwrite ``values`` as they read. The filter has no queries,
        ``scales`` is float32 (n,), and ``start`` is a multiple of 64. A method may define this to
        work out only the rows that are asked for, which then stay in the cache. If not, it has
        ``room``, float32 (2, n, c), which lasts until the next call.
        """
        scaled, sums = room

        def scale(start: int, stop: int) -> None:
            np.multiply(values[start:stop], scales[start:stop, None], out=scaled[start:stop])

        context.map_chunks(scale, len(values), 1 + _SCALED_AT_ONCE // values.shape[1])
        self.sums(scaled, sums, context)
        return lambda start, stop: sums[start:stop] * scales[start:stop, None]

    def apply(
        self,
        values: ArrayLike,
        *,
        normalize: bool | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
    ) -> Array:
        """Return the filtered values.

        Parameters
        ----------
        values
            (n,) or (n, c), or in the shape of the positions' grid, with any channels last.
        normalize
            Weighted means, or plain sums. By default, as the filter was built: one built for means
            may give only rough sums.

        Returns
        -------
        Array
            One row for each query: float32, or float64 for values that float32 cannot hold.
        """
        context = Context.of(context, None, threads, progress)
        problem = self.problem
        normalize = problem.normalize if normalize is None else normalize
        normalize = convert(normalize, bool, "normalize")
        array = as_array(values, "values")
        shape, channels = _shapes(array, problem)
        rows = array.reshape(len(problem.positions), math.prod(channels))
        require_memory(len(problem.readout) * rows.shape[1] * 12, "the filtered values")
        out = np.zeros((len(problem.readout), rows.shape[1]), np.float32)
        if not (rows.size and out.size):
            out = out.astype(np.result_type(rows.dtype, np.float32))
        elif rows.dtype.itemsize > 4 or not _suits_float32(rows):
            out = self._rescaled(rows, normalize, context)
        elif normalize:
            self.means(rows if rows.dtype == np.uint8 else _floats(rows), out, context)
        else:
            self.sums(_floats(rows), out, context)
        return out.reshape(shape + channels)

    def _rescaled(self, rows: Array, normalize: bool, context: Context) -> Array:
        """Filter what is left of the values once their offset and size are taken out."""
        low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
        offset = low / 2 + high / 2 if normalize else np.zeros_like(low)
        size = np.maximum(np.maximum(high - offset, offset - low), 1e-300)
        scaled = np.ones((len(rows), rows.shape[1] + normalize), np.float32)
        scaled[:, : rows.shape[1]] = (rows - offset) / size
        sums = np.empty((len(self.problem.readout), scaled.shape[1]), np.float32)
        self.sums(scaled, sums, context)
        if normalize:
            reached = sums[:, -1:] > 0
            sums = sums[:, :-1] / np.where(reached, sums[:, -1:], 1)
            offset = offset * reached
        with np.errstate(over="ignore"):
            result: Array = (sums * size + offset).astype(np.result_type(rows.dtype, np.float32))
        return result


def _floats(rows: Array) -> Array:
    return rows.astype(np.float32, copy=False)


def _suits_float32(rows: Array) -> bool:
    """Return whether float32 holds the values, and sums of them neither overflow nor vanish."""
    if rows.dtype.itemsize < 4:
        return True
    return rows.dtype.kind == "f" and 1e-9 < max(float(rows.max()), -float(rows.min())) < 1e15


def _shapes(values: Array, problem: FilterProblem) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the result's shape, as that of its points and that of its channels."""
    for given, result in (
        (problem.positions.shape, problem.readout.shape),
        ((len(problem.positions),), (len(problem.readout),)),
    ):
        if values.shape[: len(given)] == given:
            return result, values.shape[len(given) :]
    raise InputError(
        f"values has shape {values.shape}; wanted {problem.positions.shape}, one for each "
        "position, then any channels"
    )


def build_filter(
    positions: Positions | ArrayLike,
    *,
    queries: Positions | ArrayLike | None = None,
    normalize: bool = True,
    channels: int = 4,
    method: FilterChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Filter:
    """Prepare a Gaussian filter for many sets of values.

    Parameters
    ----------
    positions
        (n, d), in sigmas; or :meth:`Positions.grid`, which lets methods use the grid.
    queries
        (m, d): where to read the filter, if not at the positions.
    normalize
        Whether the filter gives weighted means, or plain sums.
    channels
        Roughly how many channels it will filter in all, which helps ``"auto"`` to choose.

    Examples
    --------
    >>> build_filter([[0.0], [0.0], [50.0]]).apply([1, 3, 7]).round(3).tolist()
    [2.0, 2.0, 7.0]
    """
    context = Context.of(context, seed, threads, progress)
    readout = None if queries is None else Positions.of(queries, "queries")
    problem = FilterProblem(Positions.of(positions), readout, normalize, channels)
    selection = dispatch.select("filters", method, problem, options)
    if not (len(problem.positions) and len(problem.readout)):
        return Filter(problem, method=selection.name)
    return selection.run(problem, context, Filter).replace(method=selection.name)


def gaussian_filter(
    values: ArrayLike,
    positions: Positions | ArrayLike,
    *,
    queries: Positions | ArrayLike | None = None,
    normalize: bool = True,
    method: FilterChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Array:
    """Replace each value by a mean of all values, weighted by ``exp(-|p_i - p_j|^2 / 2)``.

    Parameters
    ----------
    values, positions
        (n,) or (n, c), and (n, d) in sigmas.
    queries
        (m, d): where to read the result, if not at the positions. One that no position reaches
        gets 0.
    normalize
        If False, give the weighted sums.

    Examples
    --------
    >>> gaussian_filter([1.0, 1.0], [[0.0], [1.0]], normalize=False).round(3).tolist()
    [1.607, 1.607]
    """
    context = Context.of(context, seed, threads, progress)
    points, array = Positions.of(positions), as_numbers(values, "values")
    built = build_filter(
        points,
        queries=queries,
        normalize=normalize,
        channels=1 + array.size // max(len(points), 1),
        method=method,
        context=context,
        **options,
    )
    return built.apply(array, context=context)
