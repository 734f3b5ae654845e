"""Pooling a grid's points, which is treated as a volume, and summing over the pools."""

import itertools
import math

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.pooled import SAFE_SIDE, Pooled, _kernels, cube_side, spans

_POINTS_AT_ONCE = 1 << 16
_PAIRS_AT_ONCE = 1 << 27
_SAMPLE = 251


@attrs.frozen(eq=False)
class Cuts:
    """How the points are divided.

    Attributes
    ----------
    geometry
        (3, 3), each row as (z, y, x): the size of the grid, the size of a block, and their count.
    steps
        (3,): the grid's spacing in sigmas.
    features, scales, lows
        A point's coordinates in sigmas are ``features * scales - lows``, from 0 up.
    side, cubes
        The side of a cube in sigmas, and how many there are along each feature.
    reach
        The sigmas from a point to the centre of the farthest block that counts.
    """

    geometry: Array
    steps: Array
    features: Array
    scales: Array
    lows: Array
    side: float
    cubes: Array
    reach: float

    @classmethod
    def of(cls, grid: nk.Positions, fineness: float, values: Array) -> "Cuts":
        """Return cuts that suit these values."""
        side = cube_side(grid)
        if _follow_features(values, grid.features):
            # Where the features span many sigmas, far points are seldom alike.
            reach = 2.4 if side > 0.9 else 2.7
        else:  # Such values may have edges inside a pool.
            fineness, side, reach = 1.7 * fineness, min(side, SAFE_SIDE), 2.7
        missing = 3 - len(grid.shape)
        shape = np.array((1,) * missing + grid.shape)
        steps = np.array((0.0,) * missing + grid.steps)
        block = np.clip(np.rint(1 / np.maximum(steps * fineness, 1e-18)), 1, shape)
        geometry = np.array([shape, block, np.ceil(shape / block)], np.int64)
        cubes = np.array([span // side + 1 for span in spans(grid)], np.int64)
        lows = grid.bounds[0, len(grid.steps) :].copy()
        return cls(geometry, steps, grid.features, grid.scales, lows, side, cubes, reach)


def _follow_features(values: Array, features: Array) -> bool:
    """Return whether a sample of the values is nearly an affine function of the features."""
    rows = np.random.default_rng(0).integers(len(values), size=_SAMPLE)
    known, wanted = (array[rows].astype(np.float64) for array in (features, values))
    known, wanted = known - known.mean(axis=0), wanted - wanted.mean(axis=0)
    left = wanted - known @ np.linalg.lstsq(known, wanted, rcond=None)[0]
    return bool(wanted.any() and (left.std(axis=0) <= 0.05 * wanted.std(axis=0)).all())


@attrs.frozen(eq=False, repr=False)
class Pools(nk.Filter):
    """A filter that pools each set of values afresh."""

    fineness: float

    def sums(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted sums."""
        self._filter(values, out, False, context)

    def means(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted means."""
        self._filter(values, out, True, context)

    def _filter(self, values: Array, out: Array, normalize: bool, context: nk.Context) -> None:
        cuts = Cuts.of(self.problem.positions, self.fineness, values)
        (depth, height, width), block, blocks = cuts.geometry.tolist()
        with context.pool():
            starts, pools = _pooled(cuts, values, context)
            around = np.minimum(2 * cuts.reach / np.maximum(cuts.steps * block, 1e-9) + 1, blocks)
            work = around.prod() * np.diff(starts).mean() * math.ceil(values.shape[1] / 4)
            points = min(_POINTS_AT_ONCE, _PAIRS_AT_ONCE / work)
            rows, columns = 2 * math.ceil(points / width / 2), 16 * math.ceil(points / 32)

            def gather(corner: tuple[int, int, int]) -> None:
                z, y, x = corner
                box = z, y, min(y + rows, height), x, min(x + columns, width)
                _kernels.gather(cuts, starts, pools, *box, normalize, out)

            corners = range(depth), range(0, height, rows), range(0, width, columns)
            context.map(gather, list(itertools.product(*corners)), "Filtering")


def _pooled(cuts: Cuts, values: Array, context: nk.Context) -> tuple[Array, Array]:
    """Return where each block's pools start, and the pools, which _kernels.pxi describes."""
    points, cubes = int(cuts.geometry[1].prod()), int(cuts.cubes.prod())
    blocks, most = int(cuts.geometry[2].prod()), min(points, cubes)
    width = 4 + len(cuts.cubes) + values.shape[1]
    require_memory(4 * blocks * min(most, 64) * width, "the pools")
    starts = np.zeros(blocks + 1, np.int64)

    def pool(start: int, stop: int) -> Array:
        pools = np.empty(((stop - start) * most, width), np.float32)
        scratch = np.zeros(cubes, np.int32), np.empty((most, width))
        count = _kernels.pool(cuts, values, start, stop, *scratch, starts[1:], pools)
        return pools[:count].copy()

    pools = np.concatenate(context.map_chunks(pool, blocks, 1 + _POINTS_AT_ONCE // points))
    return starts.cumsum(), pools


def build(problem: nk.FilterProblem, options: Pooled, context: nk.Context) -> Pools:
    """Return the filter."""
    return Pools(problem, options.fineness)
