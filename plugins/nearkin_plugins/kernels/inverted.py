"""The inverted file: for each word, the photos that have it and what each stores with it.

A sparse signature has rising int32 ``"words"``, a float32 ``"norm"`` of length 1, and columns with
a row for each word. Packed, word w owns rows ``starts[w]:starts[w + 1]`` of the uint16 ``"photos"``
and of each column, in rising order of photo.
"""

import abc
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.encoders import GALLERY_SIZE
from nearkin_plugins.kernels.vocabulary import Vocabulary, expect

_ROWS_AT_ONCE = 1 << 20


def _grouped(keys: Array, count: int) -> tuple[Array, Array]:
    """Return the stable order that sorts keys under ``count``, and where each key starts."""
    narrow = keys.astype(np.uint16) if count <= 1 << 16 else keys  # NumPy sorts these by radix.
    starts = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])
    return np.argsort(narrow, kind="stable"), starts


def _reordered(column: Array, order: Array, context: nk.Context) -> Array:
    result = np.empty(column.shape, column.dtype)

    def move(start: int, stop: int) -> None:
        column.take(order[start:stop], 0, result[start:stop], "clip")

    context.map_chunks(move, len(order), _ROWS_AT_ONCE)
    return result


class SparseEncoder(nk.Encoder, abc.ABC):
    """An encoder whose signatures go into an inverted file."""

    #: Each column's dtype, and the shape of one of its rows.
    columns: ClassVar[Mapping[str, tuple[type, tuple[int, ...]]]]

    def __init__(self, vocabulary: Vocabulary, **learnt: Array) -> None:
        super().__init__({"words": vocabulary.centroids, **learnt})
        self.vocabulary = vocabulary

    @abc.abstractmethod
    def accumulate(self, query: nk.Signature, lists: Mapping[str, Array], count: int) -> Array:
        """Return the float32 scores of ``count`` photos, before they are divided by the norms."""

    def compare(self, query: nk.Signature, signature: nk.Signature) -> float:
        """Return the score of one signature."""
        context = nk.Context(threads=1)
        return float(self.gallery(self.pack([signature], context), 1).scores(query, 1, context)[0])

    def pack(self, signatures: Sequence[nk.Signature], context: nk.Context) -> Mapping[str, Array]:
        """Return the inverted file."""
        joined = {name: np.concatenate([s[name] for s in signatures]) for name in signatures[0]}
        lengths = [len(signature["words"]) for signature in signatures]
        joined["photos"] = np.arange(len(signatures), dtype=np.uint16).repeat(lengths)
        order, starts = _grouped(joined["words"], len(self.vocabulary))
        lists = {n: _reordered(joined[n], order, context) for n in ("photos", *self.columns)}
        return {"starts": starts, "norm": joined["norm"], **lists}

    def gallery(self, arrays: Mapping[str, Array], count: int) -> nk.Gallery:
        """Return the inverted file, once its offsets are checked."""
        return _InvertedFile(self, arrays, count)


class _InvertedFile(nk.Gallery):
    encoder: SparseEncoder

    def __init__(self, encoder: SparseEncoder, arrays: Mapping[str, Array], count: int) -> None:
        super().__init__(encoder, arrays, count)
        starts = expect(arrays, "starts", np.int64, len(encoder.vocabulary) + 1)
        if not 0 < count <= GALLERY_SIZE or starts[0] or np.any(starts[1:] < starts[:-1]):
            raise ValueError("its inverted lists are out of order")
        # Reading every photo number would page in the whole file, so the kernels clamp them.
        expect(arrays, "photos", np.uint16, starts[-1])
        for name, (dtype, shape) in encoder.columns.items():
            expect(arrays, name, dtype, starts[-1], *shape)
        norms = expect(arrays, "norm", np.float32, count)
        self._gains = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-30)

    def signatures(self) -> list[nk.Signature]:
        arrays, context = self.arrays, nk.Context(threads=1)
        lengths = np.diff(arrays["starts"])
        columns = {name: arrays[name] for name in self.encoder.columns}
        columns["words"] = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        order, starts = _grouped(arrays["photos"], self.count)
        columns = {name: _reordered(column, order, context) for name, column in columns.items()}
        return [
            {"norm": arrays["norm"][photo : photo + 1]}
            | {name: rows[starts[photo] : starts[photo + 1]] for name, rows in columns.items()}
            for photo in range(self.count)
        ]

    def scores(self, query: nk.Signature, top: int, context: nk.Context) -> Array:
        words = query["words"]
        if not len(words) or not query["norm"][0] > 0:
            return np.zeros(self.count, np.float32)
        for name, (dtype, shape) in self.encoder.columns.items():
            expect(query, name, dtype, len(words), *shape)
        scores = self.encoder.accumulate(query, self.arrays, self.count)
        scores *= self._gains / query["norm"][0]
        return scores
