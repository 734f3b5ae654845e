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

# Byte codes choose the lists unchecked while their error is under this share of the usual distance
# from a centroid to the next.
_TRUSTED_ERROR = 0.25
_SPACINGS_SAMPLED = 16
_MOST_RANKS = 512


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
    """Finds the nearest centroids, in any order, and mostly from byte codes alone.

    Attributes
    ----------
    sample
        Some points of the index, which show how far apart a query's centroids usually are.
    """

    centroids: Array
    metric: Metric
    sample: Array | None = None

    @functools.cached_property
    def _codes(self) -> tuple[Coding, float]:
        """The coding of the centroids, and the caution that it needs."""
        context = nk.Context(threads=1)
        coding = encode(self.centroids, self.metric, context)
        if coding.form != Form.PRODUCTS or len(self.centroids) == 1:
            return coding, 1
        sample = np.ascontiguousarray(
            self.centroids[:: len(self.centroids) // _SPACINGS_SAMPLED + 1]
        )
        spacing = np.median(scan.nearest(uncoded(self.centroids, "l2"), sample, 2)[0][:, 1])
        unit, error = coding.scales[:2]
        if error < _TRUSTED_ERROR * spacing * unit:
            return coding, 0
        return encode(self.centroids, self.metric, context, floats=True), 1

    def work(self, count: int) -> float:
        """Return the cost of one point's ``count`` lists, in byte products."""
        return scan.work_of(self._codes[0], len(self.centroids), count // 4)

    def nearest(self, points: Array, count: int, allowed: Array | None = None) -> Array:
        """Return (points, count) lists, from the allowed ones; -1 where a distance overflows."""
        coding, caution = self._codes
        return scan.nearest_rows(coding, points, count, caution, allowed)

    @functools.cached_property
    def _gaps(self) -> Array:
        """How much more than the nearest centroid each later one usually scores."""
        assert self.sample is not None
        coding = self._codes[0]
        count = min(len(self.centroids), _MOST_RANKS)
        distances = scan.nearest(coding, self.sample, count)[0]
        scores = distances**2 if self.metric == "l2" else 2 * distances
        return np.asarray(np.median(scores - scores[:, :1], axis=0) * coding.scales[0] ** 2)

    def probe(self, points: Array, usual: int, allowed: Array | None) -> Array:
        """Return about ``usual`` lists a point, padded with -1.

        A point with one clearly nearest centroid needs fewer lists than one with many close
        rivals. So each takes those within the usual gap of its nearest, from half to twice as many.
        """
        coding, caution = self._codes
        most = 2 * usual
        lists = len(self.centroids) if allowed is None else np.count_nonzero(allowed)
        if caution or self.metric == "dot" or usual > _MOST_RANKS or most > lists:
            return self.nearest(points, usual, allowed)
        gap = self._gaps[usual - 1]
        return scan.nearest_rows(coding, points, most, 0, allowed, gap, (usual + 1) // 2)
