"""Counts words in the cells of each grid. Two photos score by the pyramid match kernel."""

from collections.abc import Mapping

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.histograms import gram
from nearkin_plugins.kernels.vocabulary import Vocabulary, euclidean, expect
from nearkin_plugins.pyramid import Pyramid


class PyramidEncoder(nk.Encoder):
    """Gives a ``"vector"`` that sums to 1: by level, coarsest first, then by row and column."""

    def __init__(self, vocabulary: Vocabulary, levels: int) -> None:
        super().__init__({"words": vocabulary.centroids})
        self._vocabulary, self._levels = vocabulary, levels
        self.width = len(vocabulary) * (4**levels - 1) // 3

    def signature(self, features: nk.Features, query: bool, context: nk.Context) -> nk.Signature:
        """Return the weighted histograms."""
        rows, words = self._vocabulary.assign(euclidean(features), 1, context)
        size = features.image_size or features.points.max(axis=0, initial=0) + 1
        side, count = 1 << self._levels - 1, len(self._vocabulary)
        places = (features.points[rows] + 0.5) / np.maximum(size, 1) * side
        column, row = places.clip(0, side - 1).astype(np.int64).T
        counts = np.bincount((row * side + column) * count + words, minlength=side * side * count)
        grid = counts.astype(np.float32).reshape(side, side, count) / max(len(words), 1)
        weighted: list[Array] = []
        while len(grid) > 1:
            grid /= 2
            weighted.insert(0, grid.ravel())
            grid = grid.reshape(len(grid) // 2, 2, -1, 2, count).sum(axis=(1, 3))
        return {"vector": np.concatenate([grid.ravel(), *weighted])[None]}

    def compare(self, query: nk.Signature, signature: nk.Signature) -> float:
        """Return the intersection of the histograms."""
        return float(np.minimum(query["vector"], signature["vector"]).sum())

    def gallery(self, arrays: Mapping[str, Array], count: int) -> nk.Gallery:
        """Return the histograms, to be scanned at once."""
        expect(arrays, "rows.vector", np.float32, count, self.width)
        return _Histograms(self, arrays, count)


class _Histograms(nk.Gallery):
    def scores(self, query: nk.Signature, top: int, context: nk.Context) -> Array:
        return gram(self.arrays["rows.vector"], query["vector"], "intersection", context)[:, 0]


def train(problem: nk.EncodingProblem, options: Pyramid, context: nk.Context) -> nk.Encoder:
    """Learn the words."""
    vocabulary = Vocabulary.of(problem, options.words, options.word_index, context)
    return PyramidEncoder(vocabulary, options.levels)
