"""Encoders that give one unit vector a photo, searched through any index."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.saved import Saved
from nearkin_plugins.kernels.vocabulary import expect

_INDEX = "index."


class VectorEncoder(nk.Encoder):
    """An encoder whose ``"vector"`` is float32 (1, width), of length 1 or else 0."""

    def __init__(self, arrays: Mapping[str, Array], width: int, index: nk.Choice) -> None:
        super().__init__(arrays)
        self.width, self._index = width, index

    def pack(self, signatures: Sequence[nk.Signature], context: nk.Context) -> Mapping[str, Array]:
        """Return the vectors; and their index too, unless it is the exact one."""
        vectors = np.concatenate([signature["vector"] for signature in signatures])
        if self._index in ("auto", "exact"):
            return {"vectors": vectors}
        quiet = nk.Context.of(context, progress=False)
        index = nk.build_index(vectors, "cosine", method=self._index, context=quiet)
        arrays, facts = index.__reduce__()[1]
        text = np.frombuffer(json.dumps(facts).encode(), np.uint8)
        return {"vectors": vectors, "facts": text} | {_INDEX + n: a for n, a in arrays.items()}

    def gallery(self, arrays: Mapping[str, Array], count: int) -> nk.Gallery:
        """Return the vectors, ready to search."""
        return _Vectors(self, arrays, count)


class _Vectors(nk.Gallery):
    def __init__(self, encoder: VectorEncoder, arrays: Mapping[str, Array], count: int) -> None:
        super().__init__(encoder, arrays, count)
        self._vectors = expect(arrays, "vectors", np.float32, count, encoder.width)
        if "facts" in arrays:
            own = {n.removeprefix(_INDEX): a for n, a in arrays.items() if n.startswith(_INDEX)}
            facts = json.loads(arrays["facts"].tobytes())
            self._index = nk.Index.restore(Saved("Index", own, facts, Path()))
        else:
            self._index = nk.build_index(self._vectors, "dot")

    def signatures(self) -> list[nk.Signature]:
        return [{"vector": vector[None]} for vector in self._vectors]

    def scores(self, query: nk.Signature, top: int, context: nk.Context) -> Array:
        """Let the index choose the candidates, and give those their true scores."""
        quiet = nk.Context.of(context, progress=False)
        rows = self._index.search(query["vector"], min(top, self.count), context=quiet).indices[0]
        rows = rows[(rows >= 0) & (rows < self.count)]
        scores = np.zeros(self.count, np.float32)
        scores[rows] = np.einsum("ij,j->i", self._vectors[rows], query["vector"][0])
        return scores
