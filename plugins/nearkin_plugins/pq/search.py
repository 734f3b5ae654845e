"""Searching the codes, and the settings that tuning tries."""

import math
from collections.abc import Iterator

import numpy as np

import nearkin as nk
from nearkin import simd
from nearkin.arrays import Array
from nearkin.io import mapped
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.rows import dtype_code, metric_code
from nearkin_plugins.pq import LookUp, _kernels
from nearkin_plugins.pq.model import Matrices, Model, squares

# In bytes of code scanned: at the slowest, about a fifth of a second.
_WORK_AT_ONCE = 1 << 26
_MOST_QUERIES_AT_ONCE = 512
_MOST_PAGES_AT_ONCE = 256
_LONGEST_SHORTLIST = 1 << 14
_NOISE_SHARE = 0.7
# In bytes of code: of the whole index, and scanned for one query.
_BEYOND_CACHE = 1 << 24
_WORTH_SORTING = 1 << 18
_FEWEST_TO_SORT = 1024


def _coarsest_step(model: Model) -> float:
    """Return the step up to which rounding the tables errs less than the codes do.

    It is for neighbours at a distance of 1 in the frame, and grows in proportion to that.
    """
    size, _, depth = model.book.codewords.shape
    code_noise = 2 * math.sqrt(model.error / (size * depth))
    tables = 2 * size if model.book.nibbles else size
    return _NOISE_SHARE * code_noise / math.sqrt(tables / 12)


def _reader(structure: nk.Structure) -> "_kernels.Reader":
    model, arrays = Model.of(structure), structure.arrays
    centroids, words = model.centroids[None], model.book.codewords
    weight = 0 if structure.metric == "dot" else 1
    vectors = arrays.get("vectors")
    return _kernels.Reader(
        metric_code(structure.metric),
        model.frame.mean,
        model.frame.scale,
        None if model.decoder is None else Matrices.of(model.decoder.T[None]),
        Matrices.of(-2 * centroids, weight * squares(centroids), math.inf, unit=64),
        Matrices.of(-2 * words),
        _coarsest_step(model),
        arrays["codes"],
        arrays["starts"],
        arrays.get("rows"),
        arrays.get("biases"),
        vectors,
        0 if vectors is None else dtype_code(vectors),
    )


def derived_bytes(structure: nk.Structure) -> int:
    """Return the size of the matrices that the reader lays out for its kernels."""
    names = structure.arrays.keys() & {"centroids", "decoder", "codewords"}
    return sum(structure.arrays[name].nbytes for name in names)


def _allowed_counts(structure: nk.Structure, allowed: Array) -> Array:
    """Return how many rows of each list are allowed. An index with removals repeats one mask."""
    mask, counts = structure.cache.get(__name__, (None, None))
    if mask is not allowed:
        starts, rows = structure.arrays["starts"], structure.arrays.get("rows")
        counts = np.empty(len(starts) - 1, np.int64)
        _kernels.count_allowed(allowed, rows, starts, counts)
        structure.cache[__name__] = allowed, counts
    return np.asarray(counts)


def _near_together(structure: nk.Structure, queries: Array, context: nk.Context) -> Array:
    """Return an order of the queries in which each finds most of its lists still in the cache."""
    framed, quiet = Model.of(structure).frame.apply(queries), nk.Context.of(context, progress=False)
    groups = nk.kmeans(
        framed, min(len(queries) // 32, 1024), iterations=2, sample=32, context=quiet
    )
    return groups.assign(framed, context=quiet).argsort()


def search(problem: nk.SearchProblem, options: LookUp, context: nk.Context) -> tuple[Array, Array]:
    """Return each query's neighbours: at true distances if re-ranked, and else at estimates."""
    structure, queries, k, allowed = problem.structure, problem.queries, problem.k, problem.allowed
    key = __name__, simd.level()
    reader = structure.cache.get(key) or structure.cache.setdefault(key, _reader(structure))
    count, lists = structure.count, len(structure.arrays["centroids"])
    probes = min(options.probes or max(8, math.isqrt(lists)), lists)
    counts = None if allowed is None else _allowed_counts(structure, allowed)
    rerank = options.shortlist > 0 and "vectors" in structure.arrays
    kept = min(max(k, round(k * options.shortlist)), count) if rerank else k
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    rules = dtype_code(queries), probes, kept, rerank, scan.limit_of(problem), allowed, counts

    # Tuning is part of building, which must not draw a whole mapped file into this process.
    vectors = structure.arrays["vectors"] if rerank and problem.hidden is not None else None
    sparing = vectors is not None and mapped.is_mapped(vectors)

    def answer(start: int, stop: int) -> None:
        reader.search(queries[start:stop], *rules, distances[start:stop], rows[start:stop])
        if vectors is not None:
            mapped.release(vectors)

    if len(queries) == 1:
        answer(0, 1)
    else:
        share = 1 if counts is None else max(1, int(counts.sum())) / count
        scanned = int(structure.arrays["codes"].size * min(1, probes / lists / share))
        work = scanned + (lists // 8 + 32 + 4 * kept) * structure.dimension + 500 * kept
        size = max(1, min(_WORK_AT_ONCE // work, _MOST_QUERIES_AT_ONCE))
        size = min(size, 1 + _MOST_PAGES_AT_ONCE // kept) if sparing else size
        large = structure.arrays["codes"].size >= _BEYOND_CACHE and probes < lists
        if large and scanned >= _WORTH_SORTING and len(queries) >= _FEWEST_TO_SORT:
            order = _near_together(structure, queries, context)
            queries = queries[order]
            context.map_chunks(answer, len(queries), size, "Searching")
            distances[order], rows[order] = distances.copy(), rows.copy()
        else:
            context.map_chunks(answer, len(queries), size, "Searching")
    scan.check_distances(problem, distances, rows)
    return distances, rows


def settings(structure: nk.Structure, k: int) -> Iterator[dict[str, float]]:
    """Yield ever more probes, with a shortlist that costs about as much as their scan."""
    arrays = structure.arrays
    lists, (size, words, _) = len(arrays["centroids"]), arrays["codewords"].shape
    scan_cost = structure.count / lists * size * (1 if words == 32 else 4)
    rerank_cost = 1500 + 2 * structure.dimension * np.dtype(structure.dtype).itemsize
    longest = min(structure.count, max(_LONGEST_SHORTLIST, 64 * k))
    probes, shortlist = 1, 1.0
    while True:
        if "vectors" in arrays and lists > 1:
            shortlist = max(shortlist, 2, probes * scan_cost / rerank_cost / k)
        yield {"probes": probes, "shortlist": round(shortlist, 1)}
        if probes < lists:
            probes = min(lists, max(probes + 1, round(probes * 1.12)))
        elif "vectors" in arrays and shortlist * k < longest:
            shortlist *= 1.2
        else:
            return
