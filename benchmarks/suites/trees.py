"""Trees and hash tables.

Everything runs on one thread. The `kdtree` holds the million lidar points as they are. Its queries
are 100,000 of them: either drawn at random and moved by noise of half a metre, or a run in the
order scanned, which suits the peers' caches best. Its distances are checked against SciPy's.
`kdforest` and `lsh` answer a batch of 1,000 queries for 10 neighbours. FLANN's settings were the
fastest of a sweep, near each recall. nearkin's budget comes from `tune`, on 1,000 other queries,
for the recall that FLANN reached.
"""

import functools
import time
from collections.abc import Callable, Iterator

import numpy as np

import nearkin as nk
from benchmarks import harness, vectors
from benchmarks.harness import US, Row
from nearkin.arrays import Array

PEERS = ("opencv-contrib-python-headless", "pykdtree", "pynanoflann", "faiss-cpu")

_TIMED = 1000
_FLANN_TREES, _FLANN_CHECKS = 8, (512, 2048)
_FLANN_TABLES = ((128, 16, 0), (16, 14, 1))  # tables, bits, probe level


def _lidar() -> Array:
    return np.load(harness.data("points", "isprs_lidar_1m.npy"))


def bench_kdtree_build() -> Iterator[Row]:
    from pykdtree.kdtree import KDTree

    points = _lidar()
    orders = {
        "as scanned": points,
        "shuffled": np.random.default_rng(0).permutation(points),
        "as scanned, float64": points.astype(np.float64),
    }
    for order, given in orders.items():
        contestants = {
            US: lambda given=given: nk.build_index(given, method="kdtree"),
            "pykdtree": lambda given=given: KDTree(given),
        }
        yield harness.speed_row(f"kdtree, building, {order}", harness.race(contestants), 1)


def bench_kdtree_queries() -> Iterator[Row]:
    import pynanoflann
    from pykdtree.kdtree import KDTree
    from scipy.spatial import cKDTree

    points, rng = _lidar(), np.random.default_rng(0)
    noisy = (rng.permutation(points)[:100_000] + rng.normal(0, 0.5, (100_000, 3))).astype("f4")
    index = nk.build_index(points, method="kdtree")
    nanoflann = pynanoflann.KDTree(leaf_size=20)
    nanoflann.fit(points)
    pykdtree, scipy = KDTree(points), cKDTree(points, balanced_tree=False)
    searches = {
        US: index.search,
        "pynanoflann": nanoflann.kneighbors,
        "pykdtree": pykdtree.query,
        "SciPy": scipy.query,
    }
    for order, queries in {"shuffled": noisy, "as scanned": points[300_000:400_000]}.items():
        for k in (1, 10):
            contestants = {name: functools.partial(f, queries, k) for name, f in searches.items()}
            timings = harness.race(contestants, warm_up=False)
            truth = timings["SciPy"].result[0].reshape(-1, k)
            right = np.isclose(timings[US].result.distances, truth, rtol=1e-6, atol=0).mean()
            visits = nk.count_visits(index, queries[::20], k).mean()
            quality = f"{right:.2%} exact; {visits:.0f} points visited a query"
            yield harness.speed_row(f"kdtree, k = {k}, {order}", timings, 3, quality, right == 1)
    yield harness.threads_row("kdtree, k = 10", lambda n: index.search(noisy, threads=n))


def _built(method: str, title: str, data: vectors.Dataset) -> tuple[nk.Index, Row]:
    started = time.perf_counter()
    index = nk.build_index(data.base, data.metric, method=method, threads=1)
    seconds = time.perf_counter() - started
    size = f"{index.nbytes / len(index):,.0f} bytes a vector"
    return index, Row(f"{method}, building on {title}", harness.duration(seconds), size)


def _against(data: vectors.Dataset, built: nk.Index, peer: str, search: Callable[[], Array]) -> Row:
    wanted = data.recall(search())
    index = built.tune(wanted, queries=data.queries[-1000:])
    contestants = {US: lambda: index.search(data.queries[:_TIMED]).indices, peer: search}
    timings = harness.race(contestants, rounds=3, warm_up=False)
    reached = data.recall(timings[US].result)
    work = f"{built.method}, recall {wanted:.2f}"
    quality = f"recall {reached:.3f} against {wanted:.3f}"
    return harness.speed_row(work, timings, 4, quality, reached >= wanted - 0.005)


def bench_kdforest() -> Iterator[Row]:
    import cv2

    data = vectors.sift()
    built, row = _built("kdforest", "200,000 SIFT", data)
    yield row
    base, queries = data.base.astype("f4"), data.queries[:_TIMED].astype("f4")
    flann = cv2.flann.Index(base, {"algorithm": 1, "trees": _FLANN_TREES})
    for checks in _FLANN_CHECKS:
        search = functools.partial(flann.knnSearch, queries, 10, params={"checks": checks})
        peer = f"FLANN, {_FLANN_TREES} trees, {checks} checks"
        yield _against(data, built, peer, lambda search=search: search()[0])


def bench_lsh() -> Iterator[Row]:
    import cv2

    data = vectors.orb()
    built, row = _built("lsh", "200,000 ORB", data)
    yield row
    for tables, bits, level in _FLANN_TABLES:
        settings = {"table_number": tables, "key_size": bits, "multi_probe_level": level}
        flann = cv2.flann.Index(data.base, {"algorithm": 6, **settings})
        search = functools.partial(flann.knnSearch, data.queries[:_TIMED], 10, params={})
        peer = f"FLANN, {tables} tables of {bits} bits"
        yield _against(data, built, peer, lambda search=search: search()[0])
