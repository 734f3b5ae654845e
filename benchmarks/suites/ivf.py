"""Batches of queries, and k-means.

Each contestant answers one batch for 10 neighbours: 4,000 descriptors of other objects, or 2,000
embeddings of lines from other files. nearkin is `build_index(base, recall=...)`, which never sees a
query, and so mostly lands above the recall asked for. Each peer gets the least search breadth that
reaches just that recall on the timed queries themselves, in each of a few configurations, and the
fastest counts. Conversion of a peer's input to float32 is not timed. faiss's fast-scan is
`IVF1024,PQ64x4fs,RFlat`; it and SymphonyQG take ORB as 256 columns of 0 and 1. On embeddings the
peers are faiss (fast-scan, HNSW), ScaNN and hnswlib. Building includes our tuning, and not the
peer's. k-means runs 10 rounds on both sides, but our early rounds see only part of the vectors; its
error is the mean squared distance from every vector to its nearest centroid.
"""

import functools
from collections.abc import Iterator, Mapping

import numpy as np

import nearkin as nk
from benchmarks import batch_peers as peers
from benchmarks import harness, vectors
from benchmarks.harness import US, Row

PEERS = ("faiss-cpu", "rabitqlib", "scann", "hnswlib", *vectors.NEEDS)

_BATCH = 4000


def _compare(
    name: str, work: str, recall: float, rivals: Mapping[str, peers.Peer], floor: float | None
) -> Row:
    data = getattr(vectors, name)()
    queries, index = data.queries[:_BATCH], _index(name, recall)
    contestants = {US: lambda: index.search(queries).indices}
    for rival, peer in rivals.items():
        search = functools.partial(
            peer, queries if "binary" in rival else peers.as_floats(data, queries)
        )
        breadth = peers.breadth_for(f"{name} {rival}", search, data, recall)
        if breadth < 512:
            contestants[rival] = functools.partial(search, breadth)
    heats = harness.race(contestants, rounds=1, warm_up=False)
    best = min(heats.keys() - {US}, key=lambda rival: heats[rival].seconds)
    timings = harness.race({US: contestants[US], best: contestants[best]}, 3, warm_up=False)
    ours, theirs = (data.recall(timing.result) for timing in timings.values())
    speed = len(queries) / timings[US].seconds
    quality = f"recall {ours:.3f} against {theirs:.3f}; {round(speed, -2):,.0f} queries a second"
    return harness.speed_row(
        f"{work}, recall {recall}", timings, floor, quality, ours >= recall - 0.01
    )


@functools.cache
def _index(name: str, recall: float) -> nk.Index:
    data = getattr(vectors, name)()
    return nk.build_index(data.base, data.metric, recall=recall)


def _descriptors(name: str, shortlists: Mapping[float, tuple[int, ...]]) -> Iterator[Row]:
    work = f"200,000 {name.upper()}"
    for recall, factors in shortlists.items():
        fast_scan = {
            f"faiss fast-scan, k_factor {factor}": peers.faiss_lists(name, peers.FAST_SCAN, factor)
            for factor in factors
        }
        yield _compare(name, work, recall, fast_scan, 4)
        yield _compare(name, work, recall, {"SymphonyQG": peers.symphony(name)}, 2)
        if name == "orb":
            binary = {"faiss binary lists": peers.faiss_lists(name, "BIVF1024")}
            yield _compare(name, work, recall, binary, None)


def bench_sift() -> Iterator[Row]:
    return _descriptors("sift", {0.9: (3, 5, 8), 0.99: (8, 12)})


def bench_orb() -> Iterator[Row]:
    return _descriptors("orb", {0.9: (1, 2), 0.99: (1, 2, 5)})


def bench_embeddings() -> Iterator[Row]:
    name = "embeddings"
    rivals = {
        "faiss HNSW": peers.faiss_graph(name, "HNSW16,SQ8"),
        "hnswlib": peers.hnswlib_graph(name),
    }
    for factor in (2, 4, 8):
        kind = "IVF512,PQ192x4fs,RFlat"
        rivals[f"faiss fast-scan, k_factor {factor}"] = peers.faiss_lists(name, kind, factor)
        rivals[f"ScaNN, reordering {10 * factor}"] = peers.scann_tree(name, 512, factor)
    yield _compare(name, "50,000 float32 embeddings of 384 columns", 0.95, rivals, 2)


def bench_building() -> Iterator[Row]:
    import faiss  # noqa: F401

    for name in ("sift", "orb"):
        data = getattr(vectors, name)()
        contestants = {
            US: functools.partial(nk.build_index, data.base, data.metric, recall=0.99),
            "faiss fast-scan": functools.partial(
                peers.build_faiss, peers.FAST_SCAN, peers.as_floats(data, data.base)
            ),
        }
        timings = harness.race(contestants, rounds=1, warm_up=False)
        size = timings[US].result.nbytes / len(data.base)
        work, target = f"200,000 {name.upper()}", "under 200"
        yield harness.speed_row(f"{work}, building for recall 0.99", timings, 3)
        yield Row(f"{work}, bytes a vector", f"**{size:.0f}**", "", target, size < 200)


def bench_kmeans() -> Iterator[Row]:
    import faiss

    base = vectors.sift().base
    floats = base.astype(np.float32)

    def theirs() -> object:
        means = faiss.Kmeans(base.shape[1], 1024, niter=10)
        means.train(floats)
        return means.centroids

    contestants = {US: lambda: nk.kmeans(base, 1024, iterations=10).centroids, "faiss": theirs}
    timings = harness.race(contestants, rounds=1, warm_up=False)
    ours, peer = (
        np.square(nk.build_index(timing.result).search(base, 1).distances, dtype=float).mean()
        for timing in timings.values()
    )
    quality = f"error {ours / peer - 1:+.2%}"
    work = "`kmeans`, 200,000 SIFT, 1,024 centroids"
    yield harness.speed_row(work, timings, 5, quality, ours <= 1.005 * peer)


def bench_threads() -> Iterator[Row]:
    data, index = vectors.sift(), _index("sift", 0.99)
    yield harness.threads_row(
        "10,000 SIFT queries at recall 0.99", lambda n: index.search(data.queries, threads=n), 1.7
    )
    yield harness.threads_row("`kmeans`", lambda n: nk.kmeans(data.base, 1024, threads=n), 1.7, 2)
