"""Learning the frame, the centroids and the codewords, from a sample of the vectors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io import mapped
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.pq import _kernels
from nearkin_plugins.pq.model import Codebook, Frame, Model, squares, unit_rows

_ROWS_A_LIST = 64
_ROWS_FOR_CODEWORDS = 1 << 15
_ROUNDS = 12
_MOST_LISTS_TO_SCAN = 1024
_CHUNK = 4096


class Plan(NamedTuple):
    """The options, with every default worked out."""

    lists: int
    size: int
    bits: int
    rotate: bool
    anisotropy: float


def list_finder(centroids: Array, context: nk.Context) -> Callable[[Array], Array]:
    """Return the function from framed vectors to their lists.

    Among many centroids, a near one will do, and keeps the time a vector level.
    """
    if len(centroids) == 1:
        return lambda vectors: np.zeros(len(vectors), np.uint32)
    recall = None if len(centroids) <= _MOST_LISTS_TO_SCAN else 0.9
    index = nk.build_index(centroids, recall=recall, k=1, context=context)
    return lambda vectors: index.search(vectors, 1, context=context).indices[:, 0].astype(np.uint32)


def _frame(sample: Array, metric: Metric, width: int) -> Frame:
    values = sample.astype(np.float64)
    largest = float(np.abs(values).max()) or 1.0
    if not 1e-140 < largest < 1e140:
        raise nk.InputError(f"the largest value is {largest:g}; wanted 1e-140 to 1e140")
    if metric == "cosine":
        values = unit_rows(values / largest)
    mean = np.zeros(values.shape[1]) if metric == "dot" else values.mean(axis=0)
    return Frame(metric, mean, 1 / (math.sqrt(squares(values - mean).mean()) or 1.0), width)


def _first_codewords(residuals: Array, plan: Plan, context: nk.Context) -> Array:
    def cluster(values: Array, count: int) -> Array:
        found = nk.kmeans(values, min(count, len(values)), iterations=2, context=context).centroids
        return found[np.arange(count) % len(found)]

    def one_subspace(values: Array) -> Array:
        if plan.bits == 8:
            return cluster(values[: 16 * 256], 256)
        values, half = values[: 64 * 16], (values.shape[1] + 1) // 2
        low = cluster(values * (np.arange(values.shape[1]) < half), 16)
        nearest = squares(values[:, None] - low).argmin(axis=1)
        return np.concatenate([low, cluster(values - low[nearest], 16)])

    return np.array(context.map(one_subspace, np.split(residuals, plan.size, axis=1)), np.float32)


def _encode(
    book: Codebook, residuals: Array, directions: Array | None, context: nk.Context
) -> Array:
    def encode(start: int, stop: int) -> Array:
        along = None if directions is None else directions[start:stop]
        return book.encode(residuals[start:stop], along)

    return np.concatenate(context.map_chunks(encode, len(residuals), _CHUNK))


def _sums(values: Array, codes: Array, nibbles: bool) -> Array:
    """Return, for each codeword, the sum of its subspace's values over the rows that use it."""
    size = codes.shape[1]
    sums = np.zeros((size, 256, values.shape[1] // size), np.float32)
    _kernels.accumulate(values, codes, sums)
    if not nibbles:
        return sums
    halves = sums.reshape(size, 16, 16, -1)
    return np.concatenate([halves.sum(axis=1), halves.sum(axis=2)], axis=1)


def _refitted(book: Codebook, residuals: Array, directions: Array | None, codes: Array) -> Codebook:
    """Return the codewords of least loss for these codes, by conjugate gradients.

    With plain bytes and no anisotropy, one step gives the means, as in k-means.
    """

    def pull(errors: Array) -> Array:
        if directions is not None:
            along = np.einsum("ij,ij->i", errors, directions) * (book.anisotropy - 1)
            errors += along[:, None] * directions
        return _sums(errors, codes, book.nibbles)

    counts = np.maximum(_sums(np.ones(codes.shape, np.float32), codes, book.nibbles), 1)
    words, gradient = book.codewords, pull(residuals - book.decode(codes))
    if directions is None and not book.nibbles:
        return Codebook(words + gradient / counts)
    step = gradient / counts
    for _ in range(2 if directions is None else 4):
        response = pull(Codebook(step).decode(codes))
        slope, curvature = np.sum(gradient**2 / counts), np.sum(step * response)
        if not min(slope, curvature) > 1e-12:
            break
        words, gradient = words + slope / curvature * step, gradient - slope / curvature * response
        step = gradient / counts + np.sum(gradient**2 / counts) / slope * step
    return Codebook(words, book.anisotropy)


def _even_spread(dimension: int, plan: Plan, width: int) -> Array:
    """Return the rotation that keeps the columns in order, with as many in each subspace."""
    runs = np.array_split(np.arange(dimension), plan.size)
    places = [part * width // plan.size + np.arange(len(run)) for part, run in enumerate(runs)]
    return np.eye(width, dtype=np.float32)[np.concatenate(places)]


def _learn_codewords(
    residuals: Array, whole: Array, rotation: Array | None, plan: Plan, context: nk.Context
) -> tuple[Codebook, Array | None, float]:
    """Improve the codes, the codewords and the rotation in turn. Return the error as well."""
    turned = residuals if rotation is None else residuals @ rotation
    book = Codebook(_first_codewords(turned, plan, context), plan.anisotropy)
    for done in range(_ROUNDS):
        directions = None
        if plan.anisotropy > 1:
            directions = unit_rows(whole if rotation is None else whole @ rotation)
        codes = _encode(book, turned, directions, context)
        book = _refitted(book, turned, directions, codes)
        if rotation is not None and done < _ROUNDS - 2:
            left, _, right = np.linalg.svd(residuals.T @ book.decode(codes), full_matrices=False)
            rotation = left @ right
            turned = residuals @ rotation
    return book, rotation, float(squares(turned - book.decode(codes)).mean())


def train(vectors: Array, metric: Metric, plan: Plan, context: nk.Context) -> Model:
    """Return the model that a random sample of at least one vector gives."""
    count, dimension = vectors.shape
    width = -(-dimension // plan.size) * plan.size
    rng = np.random.default_rng(context.seed)
    wanted = min(count, max(_ROWS_A_LIST * plan.lists, _ROWS_FOR_CODEWORDS))
    sample = mapped.take(vectors, np.sort(rng.choice(count, wanted, replace=False)))
    rng.shuffle(sample)
    frame = _frame(sample[:_ROWS_FOR_CODEWORDS], metric, dimension if plan.rotate else width)
    framed = frame.apply(sample)
    if plan.lists > 1:
        centroids = nk.kmeans(framed, plan.lists, context=context).centroids.astype(np.float32)
    else:
        centroids = framed.mean(axis=0, keepdims=True) * (metric == "dot")
    framed = framed[-_ROWS_FOR_CODEWORDS:]
    residuals = framed - centroids[list_finder(centroids, context)(framed)]
    rotation = _even_spread(dimension, plan, width) if plan.rotate else None
    # On several threads, BLAS would round differently.
    with nk.Context.of(context, threads=1).blas():
        book, rotation, error = _learn_codewords(residuals, framed, rotation, plan, context)
        if rotation is not None:
            centroids = centroids @ rotation
    return Model(attrs.evolve(frame, width=width, rotation=rotation), centroids, book, error)
