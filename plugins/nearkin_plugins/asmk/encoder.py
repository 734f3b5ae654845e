"""Aggregates residuals by word, and keeps their signs."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.asmk import Asmk
from nearkin_plugins.kernels import _signatures
from nearkin_plugins.kernels.inverted import SparseEncoder
from nearkin_plugins.kernels.projection import Projection
from nearkin_plugins.kernels.vocabulary import Vocabulary, euclidean, rotation_of, signs

_BITS = 128


class AsmkEncoder(SparseEncoder):
    """Stores one code for each word."""

    columns: ClassVar = {"codes": (np.uint64, (_BITS // 64,))}

    def __init__(self, vocabulary: Vocabulary, rotation: Projection, options: Asmk) -> None:
        super().__init__(vocabulary, rotation=rotation.matrix)
        self._rotation, self._query_words = rotation, options.query_words
        similarity = (1 - 2 * np.arange(_BITS + 1) / _BITS).clip(0)
        gains = similarity**options.alpha * (similarity >= options.threshold)
        self._table = gains.astype(np.float32)

    def signature(self, features: nk.Features, query: bool, context: nk.Context) -> nk.Signature:
        """Return the photo's words and their codes."""
        nearest = self._query_words if query else 1
        words, sums = self.vocabulary.residuals(euclidean(features), nearest, context)
        codes = signs(self._rotation.apply(sums, progress=False, context=context))
        # A query's extra words seldom match, so they are left out of its norm.
        norm = np.sqrt([min(len(words), len(features))], dtype=np.float32)
        return {"words": words, "codes": codes, "norm": norm}

    def accumulate(self, query: nk.Signature, lists: Mapping[str, Array], count: int) -> Array:
        """Return the sum of the selectivity function over the shared words."""
        scores = np.zeros(count, np.float32)
        _signatures.score_codes(query, lists, self._table, scores)
        return scores


def train(problem: nk.EncodingProblem, options: Asmk, context: nk.Context) -> nk.Encoder:
    """Learn the words, and draw the rotation."""
    vocabulary = Vocabulary.of(problem, options.words, options.word_index, context)
    return AsmkEncoder(vocabulary, rotation_of(problem, _BITS, context), options)
