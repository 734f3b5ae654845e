"""Codes each keypoint against its word's medians, and reads scores from the votes."""

import itertools
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.hamming import Hamming
from nearkin_plugins.kernels import _signatures
from nearkin_plugins.kernels.inverted import SparseEncoder
from nearkin_plugins.kernels.poses import poses_of
from nearkin_plugins.kernels.projection import Projection
from nearkin_plugins.kernels.vocabulary import Vocabulary, euclidean, expect, rotation_of, signs

_BITS = 64
_SIGMA = 16  # in bits, of the weight of a vote
_BINS = 16  # as in the kernel
_FEWEST_FOR_MEDIAN = 8


class HammingEncoder(SparseEncoder):
    """Stores a code and a pose for each keypoint."""

    columns: ClassVar = {"codes": (np.uint64, (1,)), "poses": (np.uint8, (2,))}

    def __init__(
        self,
        vocabulary: Vocabulary,
        rotation: Projection,
        medians: Array,
        rarity: Array,
        options: Hamming,
    ) -> None:
        super().__init__(vocabulary, rotation=rotation.matrix, medians=medians, rarity=rarity)
        self._rotation, self._options, self._weights = rotation, options, np.square(rarity)
        distances = np.arange(_BITS + 1)
        gains = np.exp(-((distances / _SIGMA) ** 2)) * (distances <= options.threshold)
        self._table = gains.astype(np.float32)

    def signature(self, features: nk.Features, query: bool, context: nk.Context) -> nk.Signature:
        """Return each keypoint's word, code and pose."""
        nearest = self._options.query_words if query else 1
        descriptors = euclidean(features)
        rows, words = self.vocabulary.assign(descriptors, nearest, context)
        rotated = self._rotation.apply(descriptors, progress=False, context=context)
        codes = signs(rotated[rows] - self.arrays["medians"][words])
        norm = np.sqrt([self._weights[words].sum() / nearest], dtype=np.float32)
        return {"words": words, "codes": codes, "poses": poses_of(features)[rows], "norm": norm}

    def accumulate(self, query: nk.Signature, lists: Mapping[str, Array], count: int) -> Array:
        """Return the lesser of the two histograms' peaks, each three bins wide."""
        votes = np.zeros((count, 2, _BINS), np.float32)
        _signatures.vote(query, lists, self._table, self._weights, votes)
        bins = np.ascontiguousarray(votes.T)
        if not self._options.geometry:
            return np.asarray(bins[:, 0].sum(axis=0))
        # Scales do not wrap round, but their two ends are too far out to matter.
        smooth = bins + np.roll(bins, 1, axis=0) + np.roll(bins, -1, axis=0)
        return np.asarray(smooth.max(axis=0).min(axis=0))


def _medians(
    vocabulary: Vocabulary, rotation: Projection, rows: Array, words: Array, context: nk.Context
) -> Array:
    """Return each word's median along each axis; or the word itself, where it has few rows."""
    medians = rotation.apply(vocabulary.centroids, progress=False, context=context)
    order = np.argsort(words, kind="stable")
    starts = np.searchsorted(words[order], np.arange(len(vocabulary) + 1))
    for word, (start, stop) in enumerate(itertools.pairwise(starts)):
        context.check()
        if stop - start >= _FEWEST_FOR_MEDIAN:
            values = np.sort(rotation.of_checked(rows[order[start:stop]]), axis=0)
            medians[word] = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
    return medians


def train(problem: nk.EncodingProblem, options: Hamming, context: nk.Context) -> nk.Encoder:
    """Learn the words, their medians and their rarity."""
    vocabulary = Vocabulary.of(problem, options.words, options.word_index, context)
    rotation = rotation_of(problem, _BITS, context)
    if problem.learnt is not None:
        medians = expect(problem.learnt, "medians", np.float32, len(vocabulary), _BITS)
        rarity = expect(problem.learnt, "rarity", np.float32, len(vocabulary))
        return HammingEncoder(vocabulary, rotation, medians, rarity, options)

    def assigned(sample: nk.Features) -> tuple[Array, Array]:
        descriptors = euclidean(sample)
        rows, words = vocabulary.assign(descriptors, 1, context)
        return descriptors[rows], words

    rows, words = zip(*context.map(assigned, problem.samples))
    medians = _medians(vocabulary, rotation, np.concatenate(rows), np.concatenate(words), context)
    return HammingEncoder(vocabulary, rotation, medians, vocabulary.rarity(words), options)
