"""Short codes, ten million vectors, and the promised recall.

At 16 bytes, both sides answer 4,000 SIFT queries for 10 neighbours on one thread, with no
re-ranking. `ivfpq` has its default settings, and its probes come from `tune` on 1,000 other
queries. faiss has 1,024 lists, and bytes (`PQ16`) or fast-scan with and without residuals. Each
gets the least `nprobe` that reaches nearkin's recall less 0.002, and the fastest counts. The row
for the highest recall gives faiss 64 probes, past which it gains next to nothing.

The ten million vectors are a .bvecs file of 1.3 GB. Each is a real SIFT descriptor plus a quarter
of the difference of two others. A new process maps the file, builds on one thread and saves; its
peak is the resident memory, mapped pages included. Opening compares the checksums.

For the promised recall, each approximate builder indexes 50,000 vectors with `recall=`, and is
tuned again for each case on its own rows. The 2,000 queries come from other photos or files.
"""

import functools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import nearkin as nk
from benchmarks import batch_peers, harness, vectors
from benchmarks.harness import US, Row, duration
from benchmarks.settings import least_setting
from nearkin import registry
from nearkin.arrays import Array
from nearkin.io.vectors import write_vectors

PEERS = ("faiss-cpu", *vectors.NEEDS)

_FAISS = ("IVF1024,PQ16np", "IVF1024,PQ32x4fs", "IVF1024,PQ32x4fsr")
_MOST_PROBES = 64
_MILLION = 10**6


@functools.cache
def _faiss(kind: str) -> batch_peers.Peer:
    return batch_peers.faiss_lists("sift", kind)


def _beside_faiss(work: str, index: nk.Index, floor: float | None, alone: bool = False) -> Row:
    data = vectors.sift()
    queries = data.queries[: 1000 if alone else 4000]
    floats, reached = queries.astype(np.float32), data.recall(index.search(queries).indices)

    def answer(search: Any, given: Array) -> Array:
        return np.concatenate([search(one) for one in given[:, None]]) if alone else search(given)

    contestants = {US: lambda: answer(lambda some: index.search(some).indices, queries)}
    for kind in _FAISS:
        recall_at = functools.cache(lambda p, k=kind: data.recall(_faiss(k)(floats, p)))
        probes = least_setting(recall_at, reached - 0.002, 1, _MOST_PROBES)
        if recall_at(probes) >= reached - 0.002:
            search = functools.partial(_faiss(kind), breadth=probes)
            contestants[f"faiss {kind}"] = functools.partial(answer, search, floats)
    timings = harness.race(contestants, rounds=3, warm_up=False)
    theirs = data.recall(min(list(timings.values())[1:], key=lambda t: t.seconds).result)
    return harness.speed_row(work, timings, floor, f"recall {reached:.3f} against {theirs:.3f}")


def bench_sixteen_bytes() -> Iterator[Row]:
    data, work = vectors.sift(), "200,000 SIFT, `ivfpq` at 16 bytes"
    _faiss(_FAISS[0])  # Threads are limited only for libraries already loaded.
    with harness.threads(1):
        built = nk.build_index(data.base, method="ivfpq", code_bytes=16)
        for recall in (0.45, 0.6):
            index = built.tune(recall, queries=data.queries[-1000:], vectors=data.base)
            yield _beside_faiss(f"{work}, recall {recall}", index, 2)
        yield _beside_faiss(f"{work}, recall 0.6, one query at a time", index, None, alone=True)
        queries = data.queries[:4000]
        highest = functools.partial(_faiss(_FAISS[0]), queries.astype("f4"), _MOST_PROBES)
        contestants = {US: lambda: built.search(queries).indices, f"faiss {_FAISS[0]}": highest}
        timings = harness.race(contestants, rounds=3, warm_up=False)
    ours, theirs = (data.recall(timing.result) for timing in timings.values())
    quality = f"recall {ours:.3f} against {theirs:.3f}"
    title = f"{work}, default probes, beside faiss's highest recall"
    yield harness.speed_row(title, timings, 2, quality, ours >= theirs)
    yield harness.threads_row(
        work, lambda count: built.search(data.queries, threads=count), rounds=3
    )


@functools.cache
def ten_million() -> tuple[Path, Array]:
    """Return the file, and the true neighbours in it of the first 200 SIFT queries."""
    path, truth = harness.cache("ten million.bvecs"), harness.cache("ten million truth.npy")
    if not truth.exists():
        data, rng = vectors.sift(), np.random.default_rng(0)
        real, queries = data.base.astype(np.int16), data.queries[:200]
        made, found = np.empty((10 * _MILLION, 128), np.uint8), []
        for start in range(0, len(made), len(real)):
            step = (rng.permutation(real) - rng.permutation(real)) // 4
            block = made[start : start + len(real)]
            block[:] = np.clip(real + step, 0, 255)
            found.append(start + vectors.true_neighbors(block, queries, "l2"))
        write_vectors(path, made)
        rows = np.hstack(found)
        order = vectors.Dataset(made, queries, rows, "l2").distances(rows).argsort(axis=1)
        np.save(truth, np.take_along_axis(rows, order[:, :10], 1))
    return path, np.load(truth)


def _build_and_save(source: Path, count: int, out: Path) -> float:
    started = time.perf_counter()
    nk.build_index(nk.read_vectors(source)[:count], method="ivfpq", code_bytes=16).save(out)
    return time.perf_counter() - started


def _open(path: Path) -> float:
    started = time.perf_counter()
    nk.load(path).search(np.zeros(128, np.uint8))
    return time.perf_counter() - started


def bench_ten_million() -> Iterator[Row]:
    (source, truth), work = ten_million(), "10 million vectors through `ivfpq` at 16 bytes"
    data = vectors.Dataset(nk.read_vectors(source), vectors.sift().queries[:200], truth, "l2")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "index.nk")
        runs = [harness.peak_memory(_build_and_save, source, n * _MILLION, out) for n in (1, 3, 10)]
        peak, size = runs[-1][0], f"the index is {out.stat().st_size / 1e6:,.0f} MB"
        yield Row(f"{work}, peak memory", f"{peak:,.0f} MB", size, "under 1.5 GB", peak < 1500)
        small, middle, large = (seconds for _, seconds in runs)
        measured = f"{duration(large)}; {duration(middle)} for 3 million, {duration(small)} for 1"
        yield Row(f"{work}, building", measured, "", "linear", large <= 10 * min(small, middle / 3))
        seconds = harness.peak_memory(_open, out)[1]
        yield Row(
            f"{work}, opening and a first query", duration(seconds), "", "under 1 s", seconds < 1
        )
        index = nk.load(out)
        timing = harness.race({US: lambda: index.search(data.queries).indices}, rounds=3)[US]
        speed = f"{len(data.queries) / timing.seconds:,.0f} queries a second"
        yield Row(f"{work}, searching", speed, f"recall {data.recall(timing.result):.3f}")


def bench_promised_recall() -> Iterator[Row]:
    builders = registry.current().entries("index_builders")
    for name, title in (("sift", "SIFT"), ("orb", "ORB"), ("embeddings", "embeddings")):
        data = getattr(vectors, name)()
        base, queries = data.base[:50_000], data.queries[:2000]
        truth = vectors.true_neighbors(base, queries, data.metric)
        data, gaps = vectors.Dataset(base, queries, truth, data.metric), {}
        for method, builder in builders.items():
            if builder.exact or builder.objection(nk.IndexProblem(base, data.metric)):
                continue
            built = nk.build_index(base, data.metric, method=method, recall=0.8)
            for recall, k in ((0.8, 10), (0.9, 10), (0.99, 10), (0.9, 1)):
                index = built if recall == 0.8 else built.tune(recall, k)
                gap = data.recall(index.search(queries, k).indices) - recall
                gaps[f"`{method}` at {recall}, k = {k}"] = gap
        worst = min(gaps, key=gaps.__getitem__)
        yield Row(
            f"Recall reached less recall asked for, on {title}",
            f"{gaps[worst]:+.3f} at worst ({worst})",
            f"median {np.median([*gaps.values()]):+.3f} over {len(gaps)} cases",
            "-0.01 or more",
            gaps[worst] >= -0.01,
        )
