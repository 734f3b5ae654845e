"""Exact search.

5,000 queries against 5,000 vectors, from arrays to answers, so our time includes `build_index`.
The peers are `faiss.knn` and `faiss.knn_hamming`, whose input is converted to float32 beforehand.
Descriptors are OpenCV's, from `ukbench`; the float32 sets are RootSIFT and text embeddings. For
the AVX2 rows, faiss's BLAS and both sides are held to AVX2, through
`NEARKIN_SIMD` and `FAISS_SIMD_LEVEL`. An answer is right if its float64 distance is the least.

On SIFT, two thirds of our time goes in the byte dot-product instruction, which does four times the
work of a float one; that bounds the ratio. A tiny call is mostly the fixed cost of checking the
input and choosing a method.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

import nearkin as nk
from benchmarks import blas, harness, vectors
from benchmarks.harness import US, Row
from nearkin.arrays import Array

PEERS = ("faiss-cpu", *vectors.NEEDS)

_COUNT = 5000


def _pair(name: str) -> tuple[Array, Array, str]:
    if name == "embeddings":
        base = vectors.embeddings().base
        return base[:_COUNT], base[-_COUNT:], "l2"
    data = vectors.orb() if name == "ORB" else vectors.sift()
    base, queries = data.base[:_COUNT], data.queries[:_COUNT]
    if name == "RootSIFT":
        base, queries = (np.sqrt(x / x.sum(1, keepdims=True), dtype="f4") for x in (base, queries))
    return base, queries, data.metric


def _share_right(base: Array, queries: Array, metric: str, rows: Array) -> float:
    """Return how often the first answer is a nearest row, over 200 queries."""
    if metric == "hamming":
        base, queries = np.unpackbits(base, axis=1), np.unpackbits(queries, axis=1)
    truth = cdist(queries[:200], base, "sqeuclidean")
    return float(np.mean(truth[np.arange(len(truth)), rows[:200, 0]] == truth.min(axis=1)))


def _race(work: str, base: Array, queries: Array, metric: str, k: int, floor: float | None) -> Row:
    import faiss

    bits = metric == "hamming"
    given = [x if bits else x.astype(np.float32) for x in (queries, base)]
    contestants = {
        US: lambda: nk.build_index(base, metric).search(queries, k).indices,
        "faiss": lambda: (faiss.knn_hamming if bits else faiss.knn)(*given, k)[1],
    }
    timings = harness.race(contestants, rounds=5 if len(queries) > 100 else 51)
    ours, theirs = (_share_right(base, queries, metric, t.result) for t in timings.values())
    return harness.speed_row(
        work, timings, floor, f"right {ours:.0%} against {theirs:.0%}", ours == 1
    )


def bench_descriptors() -> Iterator[Row]:
    yield _race("SIFT bytes, top 2", *_pair("SIFT"), 2, 6)
    yield _race("ORB bits, top 2", *_pair("ORB"), 2, 4)


def _held_to_avx2() -> Iterator[Row]:
    for name in ("SIFT", "ORB", "RootSIFT"):
        yield _race(f"{name}, top 2, both at AVX2", *_pair(name), 2, 1)


def bench_avx2() -> list[Row]:
    return blas.held_to_avx2(_held_to_avx2)


def bench_floats() -> Iterator[Row]:
    yield _race("float32, 128 columns, top 10", *_pair("RootSIFT"), 10, 1)
    yield _race("float32, 384 columns, top 10", *_pair("embeddings"), 10, 1)
    base, queries, metric = _pair("RootSIFT")
    yield _race("float32, 128 columns, all + 1000", base + 1000, queries + 1000, metric, 10, 1)


def bench_sizes() -> Iterator[Row]:
    base, queries, metric = _pair("SIFT")
    yield _race("SIFT, 100 x 100, top 2", base[:100], queries[:100], metric, 2, None)
    yield _race(
        "SIFT, 500 x 50,000, top 100",
        vectors.sift().base[:50_000],
        queries[:500],
        metric,
        100,
        None,
    )


def bench_threads() -> Iterator[Row]:
    for name in ("SIFT", "ORB", "embeddings"):
        base, queries, metric = _pair(name)

        def run(
            count: int, base: Array = base, queries: Array = queries, metric: str = metric
        ) -> object:
            return nk.build_index(base, metric, threads=count).search(queries, 2, threads=count)

        yield harness.threads_row(f"{name}, top 2", run, 1.7, rounds=15)
