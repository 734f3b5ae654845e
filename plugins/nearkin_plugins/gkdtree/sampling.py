"""Drawing each block's leaves, as many as the values need, and summing over them."""

import math

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty
from nearkin_plugins.gkdtree import MOST_SAMPLES, GaussianKdTree, _kernels
from nearkin_plugins.kernels.gauss import BLOCK, Cloud, padded

LEAF_SIZE = 16
_FIRST_SAMPLES = 144
_BEAM_PER_SAMPLE = 1.5
_PROBED_BLOCKS = 48
_WORK_AT_ONCE = 1 << 23  # sources, times the floats in each

#: For each block of queries: its leaves, and the reciprocals of their probabilities.
Draw = tuple[Array, Array]


@attrs.frozen(eq=False, repr=False)
class Sampled(nk.Filter):
    """A filter that sums over a sample of the leaves.

    Attributes
    ----------
    cloud, source_rows, query_rows
        The points in the tree's order, and the row that each came from.
    nodes, homes
        The nodes' models, the depth and the count of leaves; and the leaf that each query lies in.
    kept
        Draws of the first size, for the next set of values, by their first block.
    """

    cloud: Cloud
    source_rows: Array
    query_rows: Array
    nodes: tuple[Array, int, int]
    homes: Array
    options: GaussianKdTree
    seed: int
    kept: dict[int, Draw] = attrs.field(factory=dict)

    def sums(self, values: Array, out: Array, context: nk.Context) -> None:
        """Write the weighted sums."""
        values = padded(values.take(self.source_rows, axis=0), "constant")
        sums = np.zeros((len(self.homes), values.shape[1]), np.float32)
        samples = self.options.samples or self._enough_samples(values, context)
        kept = self.kept if samples == (self.options.samples or _FIRST_SAMPLES) else None

        def add(start: int, stop: int) -> None:
            rows = slice(start * BLOCK, stop * BLOCK)
            draw = (kept or {}).get(start) or self._draw(rows, samples, start)
            if kept is not None:
                kept[start] = draw
            self.cloud.add_sums(values, start, *draw, LEAF_SIZE, sums)

        size = 1 + _WORK_AT_ONCE // (samples * LEAF_SIZE * (self.cloud.sources.shape[1] + 16))
        context.map_chunks(add, len(sums) // BLOCK, size, "Filtering")
        out[self.query_rows] = sums[: len(out)]

    def _draw(self, rows: slice | Array, samples: int, stream: int) -> Draw:
        """Draw for whole blocks of queries."""
        queries, beam = self.cloud.queries[rows], int(_BEAM_PER_SAMPLE * samples)
        shape = len(queries) // BLOCK, min(samples, self.nodes[2])
        draw = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        scratch = (
            np.empty(2 * beam, np.int32),
            np.zeros((2, 2 * beam + BLOCK), np.float32),
            aligned_empty((2 * beam + self.problem.dimension, BLOCK), np.float32),
        )
        _kernels.draw(
            self.nodes, queries, self.homes[rows], self.seed, stream, beam, *draw, scratch
        )
        return draw

    def _enough_samples(self, values: Array, context: nk.Context) -> int:
        """Raise the samples until a probe reaches the accuracy, or all leaves are as quick."""
        leaf_count, samples = self.nodes[2], _FIRST_SAMPLES
        counted = np.ones((len(values), values.shape[1] + 1), np.float32)
        counted[:, :-1] = values
        counted[len(self.source_rows) :] = 0
        low, high = nk.Positions.of(values[: len(self.source_rows)]).bounds
        peaks = high - low if self.problem.normalize else np.maximum(high, -low)
        allowed = 10 ** (-self.options.accuracy / 10)
        failed = None
        while samples < MOST_SAMPLES:
            if 2 * samples >= leaf_count:
                return min(leaf_count, MOST_SAMPLES)
            excess = self._squared_error(counted, peaks, samples, context) / allowed
            if excess <= 1 and failed:
                # Between the last two probes, the error follows a power of the samples.
                share = math.log(failed[1]) / math.log(failed[1] / max(excess, 0.1))
                return math.ceil(failed[0] * math.pow(samples / failed[0], share))
            if excess <= 1:
                return samples
            failed = samples, excess
            samples = math.ceil(samples * min(1.1 * excess**0.7, 8))
        return MOST_SAMPLES

    def _squared_error(
        self, counted: Array, peaks: Array, samples: int, context: nk.Context
    ) -> float:
        """Estimate it, against the peaks, as half the square of the gap between two draws."""
        blocks = len(self.homes) // BLOCK
        chosen = (2 * np.arange(_PROBED_BLOCKS) + 1) * blocks // (2 * _PROBED_BLOCKS)
        twice = (np.tile(chosen, 2)[:, None] * BLOCK + np.arange(BLOCK)).ravel()
        cloud = self.cloud.replace(queries=self.cloud.queries[twice])
        sums = np.zeros((len(twice), counted.shape[1]), np.float32)

        def add(start: int, stop: int) -> None:
            draw = self._draw(twice[start * BLOCK : stop * BLOCK], samples, blocks + start)
            cloud.add_sums(counted, start, *draw, LEAF_SIZE, sums)

        context.map_chunks(add, 2 * _PROBED_BLOCKS, 8)
        both = sums.reshape(2, -1, counted.shape[1]).astype(np.float64)
        weights = both[..., -1:] if self.problem.normalize else both[..., -1:].mean(axis=0)
        first, second = both[..., :-1] / np.maximum(weights, 1e-35)
        gaps = (first - second)[:, peaks > 0] / peaks[peaks > 0]
        return float(np.square(gaps).sum() / max(2 * gaps.size, 1))
