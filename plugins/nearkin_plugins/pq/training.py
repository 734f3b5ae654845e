"""Learning the frame, the centroids and the codewords, from a sample of the vectors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io import mapped
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.pq import _kernels
from nearkin_plugins.pq.model import Codebook, Frame, Model, multiplier, squares, unit_rows

# Samples hold about this many values, within limits on the rows for each centroid or codeword.
_VALUES_FOR_LISTS = 1 << 25
_VALUES_FOR_CODEWORDS = 1 << 23
_FIRST_ROWS = 1 << 13
_ROUNDS = 14
_NO_ERROR = 1e-12
_MOST_LISTS_TO_SCAN = 2048
_CHUNK_VALUES = 1 << 19


class Plan(NamedTuple):
    """The options, with every default worked out."""

    lists: int
    size: int
    bits: int
    rotate: bool
    anisotropy: float


def _chunk(rows: Array) -> int:
    return max(1, _CHUNK_VALUES // int(rows.shape[1]))


def list_finder(centroids: Array, context: nk.Context) -> Callable[[Array], Array]:
    """Return the function from framed vectors to their lists.

    Among many centroids, a near one will do, and the time for a vector grows far more slowly.
    """
    if len(centroids) == 1:
        return lambda vectors: np.zeros(len(vectors), np.uint32)
    if len(centroids) <= _MOST_LISTS_TO_SCAN:
        index = nk.build_index(centroids, context=context)
    else:
        index = nk.build_index(centroids, method="ivf", recall=0.9, k=1, context=context)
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

    return np.concatenate(context.map_chunks(encode, len(residuals), _chunk(residuals)))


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


def _principal_maps(residuals: Array, size: int) -> tuple[Array, Array, Array]:
    """Return the principal axes, how much to stretch each, and a rotation to start from.

    Neighbours differ most along the axes of high variance, so errors there do most harm to the
    ranking, and stretching those axes makes them count for more. The rotation deals the axes out
    to the subspaces, to and fro, which gives each a like share of the variance.
    """
    variances, axes = np.linalg.eigh((residuals.T @ residuals).astype(np.float64))
    stretch = (variances.clip(0) / (variances.mean() or 1) + 0.01) ** 0.25
    places = np.arange(len(axes)).reshape(size, -1).T.copy()
    places[1::2] = places[1::2, ::-1]
    rotation = np.eye(len(axes), dtype=np.float32)[places.ravel()[::-1]]
    return axes.astype(np.float32), stretch.astype(np.float32), rotation


def _learn_codewords(
    targets: Array,
    directions: Array | None,
    rotation: Array | None,
    plan: Plan,
    context: nk.Context,
) -> tuple[Codebook, Array | None]:
    """Improve the codes, the codewords and the rotation in turn, on a growing part of a sample."""

    def turned(values: Array) -> Array:
        return values if rotation is None else values @ rotation

    sizes = np.geomspace(min(len(targets), _FIRST_ROWS), len(targets), _ROUNDS).round().astype(int)
    book = Codebook(_first_codewords(turned(targets[: sizes[0]]), plan, context), plan.anisotropy)
    with context.task("Learning codewords", int(sizes.sum())) as task:
        for left, size in zip(range(_ROUNDS, 0, -1), sizes):
            part = turned(targets[:size])
            along = None if directions is None else turned(directions[:size])
            codes = _encode(book, part, along, context)
            if squares(part - book.decode(codes)).max() <= _NO_ERROR * squares(part).max():
                break
            book = _refitted(book, part, along, codes)
            # Turning costs the cube of the width, and gains least on wide vectors.
            if rotation is not None and left > 2 and left % (1 + len(rotation) // 256) == 0:
                context.check()
                u, _, vt = np.linalg.svd(targets[:size].T @ book.decode(codes))
                rotation = u @ vt
            task.advance(int(size))
    return book, rotation


def _learn(frame: Frame, centroids: Array, sample: Array, plan: Plan, context: nk.Context) -> Model:
    residuals = sample - centroids[list_finder(centroids, context)(sample)]
    directions = unit_rows(sample) if plan.anisotropy > 1 else None
    encoder = decoder = None
    if plan.rotate:
        axes, stretch, first = _principal_maps(residuals, plan.size)
        along = None if directions is None else directions @ (axes / stretch)
        book, rotation = _learn_codewords(residuals @ (axes * stretch), along, first, plan, context)
        assert rotation is not None
        encoder, decoder = (axes * stretch) @ rotation, (axes / stretch) @ rotation
    else:
        book, _ = _learn_codewords(residuals, directions, None, plan, context)
    few = multiplier(encoder)(residuals[: _chunk(residuals)])
    error = float(squares(few - book.decode(book.encode(few, None))).mean())
    return Model(frame, centroids, encoder, decoder, book, error)


def train(vectors: Array, metric: Metric, plan: Plan, context: nk.Context) -> Model:
    """Return the model that a random sample of at least one vector gives."""
    count, dimension = vectors.shape
    width = -(-dimension // plan.size) * plan.size
    for_codewords = int(np.clip(_VALUES_FOR_CODEWORDS // dimension, _FIRST_ROWS, 256 * 256))
    for_lists = int(np.clip(_VALUES_FOR_LISTS // dimension, 32 * plan.lists, 256 * plan.lists))
    wanted = min(count, max(for_lists, for_codewords))
    require_memory(wanted * (dimension * vectors.itemsize + 4 * width), "the training sample")
    rng = np.random.default_rng(context.seed)
    sample = mapped.take(vectors, np.sort(rng.choice(count, wanted, replace=False)))
    sample = sample[rng.permutation(wanted)]
    frame = _frame(sample[:_FIRST_ROWS], metric, width)
    framed = np.empty((wanted, frame.width), np.float32)
    context.map_chunks(
        lambda a, b: np.copyto(framed[a:b], frame.apply(sample[a:b])), wanted, _chunk(framed)
    )
    if plan.lists > 1:
        centroids = nk.kmeans(framed, plan.lists, context=context).centroids.astype(np.float32)
    else:
        centroids = framed.mean(axis=0, keepdims=True) * (metric == "dot")
    with nk.Context.of(context, threads=1).blas():  # On several threads, it would round otherwise.
        return _learn(frame, centroids, framed[:for_codewords], plan, context)
