"""Visual words: the centroids of descriptors, and what is left of a descriptor beside its word.

Every metric is brought to one Euclidean space: bits become bytes of 0 or 255, and descriptors under
the cosine get length 1. Bytes stay bytes, centroids included, since they are the quickest to scan.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import nearkin as nk
from nearkin.arrays import Array, as_array
from nearkin_plugins.kernels import _signatures
from nearkin_plugins.kernels.projection import Projection, fit_projection
from nearkin_plugins.kernels.rows import dtype_code

_MOST_WORDS = 1 << 16
# With fewer descriptors than this to a word, their residuals mostly cancel one another.
_FEWEST_PER_WORD = 24
_MANY_PHOTOS = 100
_WORDS_PER_ROOT = 8
_TRAINED_PER_WORD = 48
_ROUNDS = 4  # More lower the error of k-means, but find no more photos.


def euclidean(features: nk.Features) -> Array:
    """Return descriptors as uint8 or float32 rows that Euclidean distance compares."""
    descriptors = features.descriptors
    if features.metric == "hamming":
        return np.unpackbits(descriptors, axis=1) * np.uint8(255)
    if features.metric == "cosine":
        return unit_rows(descriptors)
    if descriptors.dtype == np.uint8:
        return descriptors
    return as_array(descriptors, "descriptors", np.float32)


def unit_rows(rows: Array) -> Array:
    """Return float32 rows of length 1, but for those that are all zero."""
    wide = rows.astype(np.float64)
    for order in (np.inf, 2):  # The first keeps the squares in range.
        lengths = np.linalg.norm(wide, order, axis=-1, keepdims=True)
        wide /= np.where(lengths > 0, lengths, 1)
    return wide.astype(np.float32)


def columns_of(problem: nk.EncodingProblem) -> int:
    """Return the width of the rows that :func:`euclidean` gives."""
    return problem.dimension * (8 if problem.metric == "hamming" else 1)


def expect(arrays: Mapping[str, Array], name: str, dtype: DTypeLike, *shape: int) -> Array:
    """Return a saved array, once it is known to have this dtype and shape."""
    array = arrays[name]
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(f"its array {name!r} is {array.dtype}{list(array.shape)}")
    return array


def rotation_of(problem: nk.EncodingProblem, bits: int, context: nk.Context) -> Projection:
    """Return the axes saved as ``"rotation"``, or random ones, orthogonal as far as they can be."""
    columns = columns_of(problem)
    origin = np.zeros(columns)
    if problem.learnt is not None:
        return Projection(origin, expect(problem.learnt, "rotation", np.float32, columns, bits))
    seeds = np.random.default_rng(context.seed).integers(2**62, size=math.ceil(bits / columns))
    blocks = [fit_projection([origin], bits, axes="random", seed=int(seed)) for seed in seeds]
    return Projection(origin, np.hstack([block.matrix for block in blocks])[:, :bits])


def signs(values: Array) -> Array:
    """Return which of (n, bits) values are positive, as uint64 (n, bits / 64)."""
    return np.packbits(values > 0, axis=1).view(np.uint64)


def suitable_size(problem: nk.EncodingProblem) -> int:
    """Return a number of words that grows with the root of the collection's descriptors."""
    sampled = sum(map(len, problem.samples))
    wanted = _WORDS_PER_ROOT * math.sqrt(sampled * problem.photos / len(problem.samples))
    # A handful of descriptors still needs a few words to tell photos apart.
    return min(int(wanted), max(sampled // _FEWEST_PER_WORD, 16), _MOST_WORDS)


class Vocabulary:
    """Words, and the index that finds a descriptor's nearest."""

    def __init__(self, centroids: Array, columns: int, index: nk.Choice = "auto") -> None:
        if centroids.dtype not in (np.uint8, np.float32) or centroids.shape[1:] != (columns,):
            raise ValueError(f"its words are {centroids.dtype}{list(centroids.shape)}")
        if not len(centroids):
            raise ValueError("it has no words")
        self.centroids = centroids
        self._index = nk.build_index(centroids, method=index)

    @classmethod
    def of(
        cls, problem: nk.EncodingProblem, words: int | None, index: nk.Choice, context: nk.Context
    ) -> "Vocabulary":
        """Return the vocabulary that was saved as ``"words"``, or else learn one."""
        if problem.learnt is not None:
            return cls(problem.learnt["words"], columns_of(problem), index)
        rows = np.concatenate([euclidean(sample) for sample in problem.samples])
        count = words or suitable_size(problem)
        if len(problem.samples) < _MANY_PHOTOS and len(rows) >= 2 * count:
            # Else a word may be the exact mean of one photo's descriptors, whose residuals cancel.
            rows = rows[np.random.default_rng(context.seed).permutation(len(rows))[::2]]
        effort: dict[str, Any] = {"sample": _TRAINED_PER_WORD, "iterations": _ROUNDS}
        found = nk.kmeans(rows, count, context=context, **effort).centroids
        centroids = np.rint(found).astype(np.uint8) if rows.dtype == np.uint8 else found
        return cls(centroids, columns_of(problem), index)

    def __len__(self) -> int:
        return len(self.centroids)

    def assign(self, rows: Array, nearest: int, context: nk.Context) -> tuple[Array, Array]:
        """Return the rows and the words, both int32, of each row's nearest words, in word order."""
        quiet = nk.Context.of(context, progress=False)
        count = min(nearest, len(self))
        words = self._index.search(rows, count, context=quiet).indices.ravel()
        # An approximate index may find too few, and gives -1 for those.
        order = np.argsort(words, kind="stable")[np.count_nonzero(words < 0) :]
        return (order // count).astype(np.int32), words[order].astype(np.int32)

    def residuals(self, rows: Array, nearest: int, context: nk.Context) -> tuple[Array, Array]:
        """Return the rising words that occur, and the float32 sum of ``row - word`` for each."""
        chosen, words = self.assign(rows, nearest, context)
        distinct = words[np.diff(words, prepend=-1) > 0]
        sums = np.zeros((len(distinct), rows.shape[1]), np.float32)
        codes = dtype_code(rows), dtype_code(self.centroids)
        _signatures.add_residuals(rows, self.centroids, *codes, chosen, words, sums)
        return distinct, sums

    def rarity(self, photos_words: Sequence[Array]) -> Array:
        """Return each word's inverse document frequency, smoothed so that none is 0."""
        counts = np.bincount(
            np.concatenate(list(map(np.unique, photos_words))), minlength=len(self)
        )
        return np.log((len(photos_words) + 1) / (np.maximum(counts, 1) - 0.5)).astype(np.float32)
