"""The layout ``pq/1``, and the learnt part of it.

A vector x is made unit under cosine, and then framed: ``(x - mean) * scale``, padded with zeros to
``width = size * depth`` columns. That is near its list's centroid plus ``words @ decoder.T``, where
``words`` has a codeword in each run of ``depth`` columns.

=============  ========================  ==========================================================
``mean``       float64 (dimension,)      Zero under dot.
``centroids``  float32 (lists, width)    Framed.
``encoder``    float32 (width, width)    From a residual to the space of codewords.
``decoder``    float32 (width, width)    Its inverse, transposed. Both are absent if not rotating.
``codewords``  float32 (size, w, depth)  With w = 256, a byte names one. With w = 32, its low half
                                         names one of the first 16, to add to one of the rest.
``starts``     int64 (lists + 1,)        List i fills the slots from ``starts[i]`` to the next.
``codes``      uint8 (blocks, size, 64)  Slot s has the code ``codes[s // 64, :, s % 64]``.
``rows``       uint32 (count,)           Each slot's row. Absent with one list.
``biases``     float32 (blocks * 64,)    The terms of a squared distance that do not depend on the
                                         query, but for the centroid's own. Absent under dot.
``vectors``    (count, dimension)        The originals, if re-ranking.
=============  ========================  ==========================================================

The metadata is ``scale``, ``anisotropy``, and ``error``: the mean squared error of a code.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.kernels.rows import dtype_code
from nearkin_plugins.pq import _kernels

BLOCK = 64
_PANEL = 32


class Matrices(NamedTuple):
    """Matrices and offsets as kernels read them; ``_tables.pxi`` gives the layout."""

    panels: Array
    offsets: Array

    @classmethod
    def of(
        cls, columns: Array, offsets: Array | float = 0, padding: float = 0, unit: int = _PANEL
    ) -> "Matrices":
        """Return (parts, count, depth) columns, padded to a multiple of ``unit`` with an offset."""
        parts, count, depth = columns.shape
        width = -(-count // unit) * unit
        padded = np.zeros((parts, width, depth), np.float32)
        padded[:, :count] = columns
        panels = aligned_empty((parts, width // _PANEL, depth, _PANEL), np.float32)
        panels[...] = padded.reshape(parts, -1, _PANEL, depth).swapaxes(2, 3)
        added = np.full((parts, width), padding, np.float32)
        added[:, :count] = offsets
        return cls(panels, added)


def squares(vectors: Array) -> Array:
    """Return the squared lengths along the last axis."""
    return np.asarray(np.einsum("...i,...i", vectors, vectors))


def unit_rows(vectors: Array) -> Array:
    """Return the rows at unit length. Rows of zeros stay so."""
    return np.asarray(vectors / np.sqrt(np.maximum(squares(vectors), 1e-30))[:, None])


@attrs.frozen(eq=False, slots=False)
class Codebook:
    """Codewords, and the loss that codes minimise."""

    codewords: Array
    anisotropy: float = 1.0

    @property
    def nibbles(self) -> bool:
        """Whether each half of a byte names a codeword of its own."""
        return bool(self.codewords.shape[1] == 32)

    @functools.cached_property
    def by_byte(self) -> Array:
        """The (size, 256, depth) value of each byte."""
        words = self.codewords
        if not self.nibbles:
            return words
        return np.reshape(words[:, None, :16] + words[:, 16:, None], (len(words), 256, -1))

    @functools.cached_property
    def _costs(self) -> Matrices:
        return Matrices.of(-2 * self.by_byte, squares(self.by_byte))

    def encode(self, residuals: Array, directions: Array | None) -> Array:
        """Return the codes. ``directions`` are those of the whole vectors, for anisotropy."""
        size = len(self.codewords)
        codes = np.empty((len(residuals), size), np.uint8)
        scratch = aligned_empty((8, size, 256), np.float32)
        zeros = np.zeros((size, 256), np.float32)
        extra = self.anisotropy - 1
        _kernels.encode(residuals, directions, extra, *self._costs, zeros, scratch, codes)
        return codes

    def decode(self, codes: Array) -> Array:
        """Return the residuals that the codes stand for."""
        size, _, depth = self.codewords.shape
        residuals = np.empty((len(codes), size * depth), np.float32)
        _kernels.decode(codes, self.by_byte, residuals)
        return residuals


class Frame(NamedTuple):
    """The map from vectors to the space of centroids, which has ``width`` columns."""

    metric: Metric
    mean: Array
    scale: float
    width: int

    def apply(self, vectors: Array) -> Array:
        """Return framed vectors."""
        framed = np.empty((len(vectors), self.width), np.float32)
        normalize = self.metric == "cosine"
        _kernels.center(vectors, dtype_code(vectors), self.mean, self.scale, normalize, framed)
        return framed


class Model(NamedTuple):
    """All that is learnt."""

    frame: Frame
    centroids: Array
    encoder: Array | None
    decoder: Array | None
    book: Codebook
    error: float

    @classmethod
    def of(cls, structure: nk.Structure) -> "Model":
        """Return the model of a structure."""
        arrays, facts = structure.arrays, structure.metadata
        centroids = arrays["centroids"]
        frame = Frame(structure.metric, arrays["mean"], facts["scale"], centroids.shape[1])
        book = Codebook(arrays["codewords"], facts["anisotropy"])
        maps = arrays.get("encoder"), arrays.get("decoder")
        return cls(frame, centroids, *maps, book, facts["error"])

    @property
    def arrays(self) -> dict[str, Array]:
        """Its arrays, as a structure names them."""
        arrays = {
            "mean": self.frame.mean,
            "centroids": self.centroids,
            "encoder": self.encoder,
            "decoder": self.decoder,
            "codewords": self.book.codewords,
        }
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def metadata(self) -> dict[str, float]:
        """Its numbers, as a structure names them."""
        return {"scale": self.frame.scale, "anisotropy": self.book.anisotropy, "error": self.error}


def multiplier(matrix: Array | None) -> Callable[[Array], Array]:
    """Return ``vectors @ matrix`` as a function whose rounding does not depend on the batch."""
    if matrix is None:
        return lambda vectors: vectors
    matrices = Matrices.of(matrix.T[None])

    def multiply(vectors: Array) -> Array:
        products = np.empty((len(vectors), matrices.offsets.size), np.float32)
        _kernels.multiply(vectors, *matrices, products)
        return np.ascontiguousarray(products[:, : matrix.shape[1]])

    return multiply
