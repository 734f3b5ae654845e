"""From vectors to the lists that they belong in, or should search."""

import functools
from collections.abc import Mapping

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.coding import Coding, Form, encode, uncoded
from nearkin_plugins.kernels.projection import Projection

# Byte codes choose the lists unchecked while their error is under this share of the usual gap
# between a centroid and the next.
_TRUSTED_ERROR = 0.25
_GAPS_SAMPLED = 16


@attrs.frozen
class Space:
    """Where the centroids lie: among the vectors, their unpacked bits or their projections.

    The mean of bits describes a cluster much better than their majority does.
    """

    metric: Metric
    projection: Projection | None = None

    @classmethod
    def of(cls, metric: Metric, arrays: Mapping[str, Array]) -> "Space":
        """Return the space of a structure with these arrays."""
        if "axes" not in arrays:
            return cls(metric)
        return cls(metric, Projection(arrays["centre"], arrays["axes"], 1, metric == "cosine"))

    @property
    def clustered_by(self) -> Metric:
        """The metric that puts a vector in its list."""
        return "cosine" if self.metric == "cosine" and self.projection is None else "l2"

    @property
    def probed_by(self) -> Metric:
        """The metric that finds a query's lists."""
        return "dot" if self.metric == "dot" else self.clustered_by

    def points(self, vectors: Array, context: nk.Context) -> Array:
        """Return the vectors in this space."""
        if self.metric == "hamming":
            vectors = np.unpackbits(vectors, axis=1)
        if self.projection is None:
            return vectors
        return self.projection.apply(vectors, progress=False, context=context)


@attrs.frozen(slots=False)
class Router:
    """Finds the nearest centroids, in any order, and mostly from byte codes alone."""

    centroids: Array
    metric: Metric

    @functools.cached_property
    def _codes(self) -> tuple[Coding, float]:
        """The coding of the centroids, and the caution that it needs."""
        context = nk.Context(threads=1)
        coding = encode(self.centroids, self.metric, context)
        if coding.form != Form.PRODUCTS or len(self.centroids) == 1:
            return coding, 1
        sample = np.ascontiguousarray(self.centroids[:: len(self.centroids) // _GAPS_SAMPLED + 1])
        gap = np.median(scan.nearest(uncoded(self.centroids, "l2"), sample, 2)[0][:, 1])
        unit, error = coding.scales[:2]
        if error < _TRUSTED_ERROR * gap * unit:
            return coding, 0
        return encode(self.centroids, self.metric, context, floats=True), 1

    def work(self, count: int) -> float:
        """Return the cost of one point's ``count`` lists, in byte products."""
        return scan.work_of(self._codes[0], len(self.centroids), count // 4)

    def nearest(self, points: Array, count: int, allowed: Array | None = None) -> Array:
        """Return (points, count) lists, from the allowed ones; -1 where a distance overflows."""
        coding, caution = self._codes
        return scan.nearest_rows(coding, points, count, caution, allowed)
