"""One query at a time.

Each contestant answers 1,000 queries for 10 neighbours, one call each from a Python loop, on one
thread. nearkin's index is built with `recall=0.9, batch_size=1`, and then takes its beam from
`tune`, on 1,000 other queries. Each peer gets the least search breadth that reaches the recall that
nearkin reached on the timed queries, and its queries are converted to float32 beforehand. faiss is
the faster of two HNSW indexes, built with `efConstruction` 100.
Peers are built once and kept, so only nearkin's build is timed.
"""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import nearkin as nk
from benchmarks import harness, vectors
from benchmarks.harness import US, Row
from benchmarks.settings import least_setting
from benchmarks.symphony import symphony_index
from nearkin.arrays import Array
from nearkin.io.files import replacing

PEERS = ("faiss-cpu", "rabitqlib", *vectors.NEEDS)

_TIMED = 1000
_HNSW = {
    "sift": ("HNSW16,SQ8_direct", "HNSW32,SQ8_direct"),
    "orb": ("BHNSW16", "BHNSW32"),
    "embeddings": ("HNSW16,Flat", "HNSW16,SQ8"),
}

#: From a search breadth to the function that gives the rows of some queries' neighbours.
Peer = Callable[[int], Callable[[Array], Array]]


def hnsw_index(name: str, kind: str) -> Any:
    """Return one of faiss's HNSW indexes of a data set. Unit vectors rank alike under l2."""
    import faiss

    base, binary = getattr(vectors, name)().base, name == "orb"
    path = harness.cache(f"{name} {kind}.faiss")
    if not path.exists():
        if binary:
            index = faiss.index_binary_factory(8 * base.shape[1], kind)
        elif kind.endswith("_direct"):
            links = int(kind.split(",")[0].removeprefix("HNSW"))
            index = faiss.IndexHNSWSQ(base.shape[1], faiss.ScalarQuantizer.QT_8bit_direct, links)
        else:
            index = faiss.index_factory(base.shape[1], kind)
        index.hnsw.efConstruction = 100
        index.train(base)
        index.add(base)
        with replacing(path) as scratch:
            (faiss.write_index_binary if binary else faiss.write_index)(index, str(scratch))
    return (faiss.read_index_binary if binary else faiss.read_index)(str(path))


def _hnsw(index: Any, breadth: int) -> Callable[[Array], Array]:
    index.hnsw.efSearch = breadth
    return lambda queries: index.search(queries, 10)[1]


def _symphony(breadth: int) -> Callable[[Array], Array]:
    index = symphony_index()
    return lambda queries: index.search(queries, 10, breadth)[0]


def _loop(search: Callable[[Array], Array], queries: Array) -> Callable[[], Array]:
    singles = list(queries[:, None])
    return lambda: np.concatenate([search(query) for query in singles])


def _compare(
    work: str, data: vectors.Dataset, index: nk.Index, peers: dict[str, Peer], floor: float | None
) -> Row:
    queries = data.queries[:_TIMED]
    given = queries if data.metric == "hamming" else queries.astype(np.float32)
    reached = data.recall(index.search(queries).indices)
    contestants = {US: _loop(lambda query: index.search(query).indices, queries)}
    for name, peer in peers.items():
        breadth = least_setting(lambda b, p=peer: data.recall(p(b)(given)), reached, 10, 2048)
        contestants[name] = _loop(peer(breadth), given)
    timings = harness.race(contestants, rounds=5)
    best = min(peers, key=lambda name: timings[name].seconds)
    quality = f"recall {reached:.3f} against {data.recall(timings[best].result):.3f}"
    return harness.speed_row(work, timings, floor, quality)


def _rows(name: str, title: str, recalls: tuple[float, ...]) -> Iterator[Row]:
    data = getattr(vectors, name)()
    peers = {f"faiss {k}": functools.partial(_hnsw, hnsw_index(name, k)) for k in _HNSW[name]}
    with harness.threads(1):
        started = time.perf_counter()
        built = nk.build_index(data.base, data.metric, recall=0.9, batch_size=1)
        seconds = time.perf_counter() - started
        reached = data.recall(built.search(data.queries[:_TIMED]).indices)
        quality = f"`{built.method}`, {built.nbytes / len(built):,.0f} bytes a vector"
        work = f"{title}, building for recall 0.9"
        yield Row(work, harness.duration(seconds), f"{quality}; recall {reached:.3f}")
        for recall in recalls:
            index = built.tune(recall, queries=data.queries[-1000:])
            work = f"{title}, recall {recall}"
            yield _compare(work, data, index, peers, 1.5)
            if name == "sift":
                symphony = {"SymphonyQG": _symphony}
                yield _compare(f"{work}, beside SymphonyQG", data, index, symphony, None)


def bench_sift() -> Iterator[Row]:
    yield from _rows("sift", "200,000 SIFT", (0.9, 0.99))


def bench_orb() -> Iterator[Row]:
    yield from _rows("orb", "200,000 ORB", (0.9, 0.99))


def bench_embeddings() -> Iterator[Row]:
    yield from _rows("embeddings", "50,000 embeddings", (0.95,))
