"""The sum over all pairs of points."""

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.exact_filter import Exact, has_windows, windows
from nearkin_plugins.kernels.gauss import BLOCK, Cloud, padded

_SOURCE_FLOATS = 1 << 16  # of a run, which stays in the cache while query blocks pass
_BLOCKS_AT_ONCE = 32


@attrs.frozen(eq=False, repr=False)
class Pairs(nk.Filter):
    """A filter that weighs every source for every query."""

    cloud: Cloud

    def sums(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted sums."""
        cloud = self.cloud
        values = padded(values, "constant")
        sums = np.zeros((len(cloud.queries), values.shape[1]), np.float32)
        length = BLOCK * (1 + _SOURCE_FLOATS // BLOCK // (cloud.sources.shape[1] + out.shape[1]))

        def add(start: int, stop: int) -> None:
            factors = np.ones((stop - start, 1), np.float32)
            for run in range(-(-len(values) // length)):
                context.check()
                runs = np.full(factors.shape, run, np.int32)
                cloud.add_sums(values, start, runs, factors, length, sums)

        context.map_chunks(add, len(sums) // BLOCK, _BLOCKS_AT_ONCE, "Filtering")
        out[:] = sums[: len(out)]


def build(problem: nk.FilterProblem, options: Exact, context: nk.Context) -> nk.Filter:
    """Return the plain sum, windowed if the points are a grid."""
    if has_windows(problem):
        return windows.build(problem, options, context)
    return Pairs(problem, Cloud.of(problem, context))
