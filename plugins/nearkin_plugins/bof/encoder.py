"""Counts a photo's words, and weighs each by its rarity."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.bof import BagOfFeatures
from nearkin_plugins.kernels import _signatures
from nearkin_plugins.kernels.histograms import KERNELS
from nearkin_plugins.kernels.inverted import SparseEncoder
from nearkin_plugins.kernels.vocabulary import Vocabulary, euclidean, expect

_KERNEL_OF = {"cosine": "linear", "l1": "intersection"}


class BagEncoder(SparseEncoder):
    """Stores each word's normalised weight."""

    columns: ClassVar = {"weights": (np.float32, ())}

    def __init__(self, vocabulary: Vocabulary, rarity: Array, similarity: str) -> None:
        super().__init__(vocabulary, rarity=rarity)
        self._kernel = KERNELS.index(_KERNEL_OF.get(similarity, similarity))
        self._order = 2 if similarity == "cosine" else 1

    def signature(self, features: nk.Features, query: bool, context: nk.Context) -> nk.Signature:
        """Return the photo's words and their weights."""
        assigned = self.vocabulary.assign(euclidean(features), 1, context)[1]
        words, counts = np.unique(assigned, return_counts=True)
        weights = counts * self.arrays["rarity"][words]
        weights /= np.sum(weights**self._order) ** (1 / self._order) or 1
        norm = np.ones(1, np.float32)
        return {"words": words, "weights": weights.astype(np.float32), "norm": norm}

    def accumulate(self, query: nk.Signature, lists: Mapping[str, Array], count: int) -> Array:
        """Return the similarities. Only shared words add to any of the four."""
        scores = np.zeros(count, np.float32)
        _signatures.score_weights(query, lists, self._kernel, scores)
        return scores


def train(problem: nk.EncodingProblem, options: BagOfFeatures, context: nk.Context) -> nk.Encoder:
    """Learn the words, and how rare each is among the samples."""
    vocabulary = Vocabulary.of(problem, options.words, options.word_index, context)
    if problem.learnt is not None:
        rarity = expect(problem.learnt, "rarity", np.float32, len(vocabulary))
    else:
        rarity = vocabulary.rarity(
            context.map(lambda s: vocabulary.assign(euclidean(s), 1, context)[1], problem.samples)
        )
    return BagEncoder(vocabulary, np.abs(rarity), options.similarity)
