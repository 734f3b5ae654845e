"""Filling the layout of ``model.py`` in two passes over the vectors: to count, and then to code."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.io import mapped
from nearkin_plugins.pq import IVFPQ, LAYOUT, MOST_CODE_BYTES, PQ, _kernels, training
from nearkin_plugins.pq.model import BLOCK, Model, multiplier, squares, unit_rows

_MOST_ROWS = 2**32 - 1
_MOST_COLUMNS_TO_ROTATE = 1024
_CHUNK_VALUES = 1 << 18
# A far query is farther from a vector than from its code by the squared error of the code, and a
# query on the vector is nearer by as much. Adding this share ranks true neighbours best.
_ERROR_SHARE = 0.5


class _Entries(NamedTuple):
    """Some rows on their way into the lists."""

    codes: Array
    labels: Array
    rows: Array
    biases: Array | None


def accepts(problem: nk.IndexProblem) -> bool | str:
    """Take the metrics that products give."""
    if problem.metric not in ("l2", "cosine", "dot"):
        return f"its codes are for l2, cosine and dot, not {problem.metric}"
    return len(problem.vectors) <= _MOST_ROWS or f"it holds up to {_MOST_ROWS:,} vectors"


def _plan(problem: nk.IndexProblem, options: PQ) -> training.Plan:
    count, dimension = problem.vectors.shape
    lists = (options.lists or math.isqrt(4 * count)) if isinstance(options, IVFPQ) else 1
    size = options.code_bytes or min(max(-(-dimension // 8), 8), MOST_CODE_BYTES)
    anisotropy = options.anisotropy or 1 + (dimension - 1) / 96
    if problem.metric != "dot" and (options.anisotropy or 1) > 1:
        raise nk.InputError(f"anisotropy is for the metric 'dot', not {problem.metric!r}")
    if options.rotate and dimension > _MOST_COLUMNS_TO_ROTATE:
        raise nk.InputError(
            f"rotate takes up to {_MOST_COLUMNS_TO_ROTATE} columns, not {dimension}"
        )
    return training.Plan(
        lists=max(1, min(lists, count)),
        size=min(size, dimension),
        bits=options.bits,
        rotate=dimension <= _MOST_COLUMNS_TO_ROTATE if options.rotate is None else options.rotate,
        anisotropy=anisotropy if problem.metric == "dot" else 1.0,
    )


def _labels(model: Model, vectors: Array, context: nk.Context) -> Array:
    labels = np.zeros(len(vectors), np.uint32)
    if len(model.centroids) == 1:
        return labels
    find = training.list_finder(model.centroids, context)
    with context.task("Choosing lists", len(vectors)) as task:
        for start, batch in mapped.batches(vectors):
            labels[start : start + len(batch)] = np.concatenate(
                context.map(lambda chunk: find(model.frame.apply(chunk)), _chunks(batch, batch))
            )
            task.advance(len(batch))
    return labels


def _chunks(array: Array, vectors: Array) -> list[Array]:
    size = max(1, _CHUNK_VALUES // vectors.shape[1])
    return [array[start : start + size] for start in range(0, len(array), size)]


def _coded(
    model: Model, vectors: Array, labels: Array, first_row: int, context: nk.Context
) -> Iterator[_Entries]:
    book, encoded, dual = model.book, multiplier(model.encoder), multiplier(model.decoder)
    decoded = multiplier(None if model.decoder is None else model.decoder.T)

    def code(rows: Array) -> _Entries:
        part = slice(rows[0], rows[-1] + 1)
        framed, centroids = model.frame.apply(vectors[part]), model.centroids[labels[part]]
        residuals = framed - centroids
        directions = dual(unit_rows(framed)) if book.anisotropy > 1 else None
        codes, biases = book.encode(encoded(residuals), directions), None
        if model.frame.metric != "dot":
            kept = decoded(book.decode(codes))
            biases = 2 * np.einsum("ij,ij->i", centroids, kept) + squares(kept)
            biases += _ERROR_SHARE * squares(np.subtract(residuals, kept, out=kept))
            if model.frame.metric == "cosine":  # A zero vector is as far as one at right angles.
                biases[~vectors[part].any(axis=1)] += model.frame.scale**2
        return _Entries(codes, labels[part], (rows + first_row).astype(np.uint32), biases)

    with context.task("Coding", len(vectors)) as task:
        for start, batch in mapped.batches(vectors):
            yield from context.map(code, _chunks(np.arange(start, start + len(batch)), batch))
            task.advance(len(batch))


def _stored(structure: nk.Structure) -> Iterator[_Entries]:
    arrays, step = structure.arrays, 1024 * BLOCK
    for start in range(0, structure.count, step):
        slots = np.arange(start, min(start + step, structure.count))
        blocks = arrays["codes"][start // BLOCK : (start + step) // BLOCK]
        yield _Entries(
            np.ascontiguousarray(blocks.swapaxes(1, 2)).reshape(-1, blocks.shape[1])[: len(slots)],
            (arrays["starts"].searchsorted(slots, "right") - 1).astype(np.uint32),
            arrays["rows"][slots] if "rows" in arrays else slots.astype(np.uint32),
            arrays["biases"][slots] if "biases" in arrays else None,
        )


def _lists(
    model: Model, earlier: nk.Structure | None, vectors: Array, context: nk.Context
) -> dict[str, Array]:
    """Return the lists of any earlier structure, with more vectors in them."""
    first_row = earlier.count if earlier else 0
    count, size = first_row + len(vectors), len(model.book.codewords)
    if count > _MOST_ROWS:
        raise nk.TooLargeError(f"that makes {count:,} vectors; the index holds {_MOST_ROWS:,}")
    require_memory(count * (size + 12), f"an index of {count:,} codes")
    labels = _labels(model, vectors, context)
    starts = (
        earlier.arrays["starts"].copy() if earlier else np.zeros(len(model.centroids) + 1, "i8")
    )
    for _, batch in mapped.batches(labels):
        starts[1:] += np.bincount(batch, minlength=len(model.centroids)).cumsum()
    blocks = -(-count // BLOCK)
    arrays = {"starts": starts, "codes": aligned_empty((blocks, size, BLOCK), np.uint8)}
    arrays["codes"][-1:] = 0
    if len(model.centroids) > 1:
        arrays["rows"] = np.empty(count, np.uint32)
    if model.frame.metric != "dot":
        arrays["biases"] = np.zeros(blocks * BLOCK, np.float32)
    targets = starts.copy(), arrays["codes"], arrays.get("rows"), arrays.get("biases")
    for source in (
        _stored(earlier) if earlier else (),
        _coded(model, vectors, labels, first_row, context),
    ):
        for entries in source:
            _kernels.place(*entries, *targets)
    return arrays


def build(problem: nk.IndexProblem, options: PQ, context: nk.Context) -> nk.Structure:
    """Learn from a sample, and code every vector."""
    given = problem.vectors
    rerank = problem.recall is not None if options.rerank is None else options.rerank
    sample = given if len(given) else np.zeros((1, given.shape[1]), given.dtype)
    with context.pool():
        model = training.train(sample, problem.metric, _plan(problem, options), context)
        arrays = model.arrays | _lists(model, None, given, context)
    return problem.structure(
        LAYOUT, arrays | ({"vectors": given} if rerank else {}), model.metadata
    )


def extend(structure: nk.Structure, vectors: Array, context: nk.Context) -> nk.Structure:
    """Code more vectors by the same model."""
    arrays = {**structure.arrays, **_lists(Model.of(structure), structure, vectors, context)}
    if "vectors" in arrays:
        require_memory(arrays["vectors"].nbytes + vectors.nbytes, "adding to vectors that re-rank")
        arrays["vectors"] = np.concatenate([arrays["vectors"], vectors])
    return attrs.evolve(structure, arrays=arrays, count=structure.count + len(vectors))


def vectors(structure: nk.Structure, rows: Array) -> Array | None:
    """Return the original vectors, if they were kept."""
    return structure.arrays["vectors"][rows] if "vectors" in structure.arrays else None


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless every shape and offset fits. The kernel checks each row it reads."""
    count, dimension, arrays = structure.count, structure.dimension, structure.arrays
    size, words, depth = structure.expect("codewords", "float32", None, None, None).shape
    if words not in (32, 256) or not 0 < size <= MOST_CODE_BYTES or size * depth < dimension:
        raise ValueError("its codewords do not fit its vectors")
    lists = len(structure.expect("centroids", "float32", None, size * depth))
    starts = structure.expect("starts", "int64", lists + 1)
    if not lists or starts[0] != 0 or starts[-1] != count or np.any(starts[1:] < starts[:-1]):
        raise ValueError("its lists do not add up to its count")
    blocks = -(-count // BLOCK)
    structure.expect("mean", "float64", dimension)
    structure.expect("codes", "uint8", blocks, size, BLOCK)
    model = Model.of(structure)
    if not all(type(n) is float and 0 <= n < math.inf for n in model.metadata.values()):
        raise ValueError("its scale, anisotropy or error is out of range")
    if not model.frame.scale or structure.metric not in ("l2", "cosine", "dot"):
        raise ValueError("its scale or metric is out of range")
    if "rows" in arrays or lists > 1:
        structure.expect("rows", "uint32", count)
    if "biases" in arrays or structure.metric != "dot":
        structure.expect("biases", "float32", blocks * BLOCK)
    for name in ("encoder", "decoder") if arrays.keys() & {"encoder", "decoder"} else ():
        structure.expect(name, "float32", size * depth, size * depth)
    if "vectors" in arrays:
        structure.expect("vectors", structure.dtype, count, dimension)
