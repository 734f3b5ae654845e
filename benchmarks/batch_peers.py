"""The peers for batches of queries. Each index is built once and kept, as is its setting."""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import harness, vectors
from benchmarks.settings import least_setting
from benchmarks.suites.graph_index import hnsw_index
from benchmarks.symphony import symphony_index
from nearkin.arrays import Array
from nearkin.io.files import replacing

FAST_SCAN = "IVF1024,PQ64x4fs,RFlat"

#: From queries and a search breadth to the rows of 10 neighbours.
Peer = Callable[[Array, int], Array]


def as_floats(data: vectors.Dataset, rows: Array) -> Array:
    """Return vectors as float32. Squared l2 on unpacked bits is their hamming distance."""
    return (np.unpackbits(rows, axis=1) if data.metric == "hamming" else rows).astype(np.float32)


def build_faiss(kind: str, base: Array) -> Any:
    """Return a filled faiss index. Unit vectors rank alike under l2 and cosine."""
    import faiss

    binary = kind.startswith("B")
    factory = faiss.index_binary_factory if binary else faiss.index_factory
    index = factory(base.shape[1] * (8 if binary else 1), kind)
    index.train(base)
    index.add(base)
    return index


@functools.cache
def _faiss_index(name: str, kind: str) -> Any:
    import faiss

    data, binary = getattr(vectors, name)(), kind.startswith("B")
    path = harness.cache(f"{name} {kind}.faiss")
    if not path.exists():
        index = build_faiss(kind, data.base if binary else as_floats(data, data.base))
        with replacing(path) as scratch:
            (faiss.write_index_binary if binary else faiss.write_index)(index, str(scratch))
    return (faiss.read_index_binary if binary else faiss.read_index)(str(path))


def faiss_lists(name: str, kind: str, shortlist: int | None = None) -> Peer:
    """Return one of faiss's inverted lists, whose breadth is the number of probes."""
    import faiss

    index = _faiss_index(name, kind)
    lists = index if kind.startswith("B") else faiss.extract_index_ivf(index)

    def search(queries: Array, breadth: int) -> Array:
        lists.nprobe = breadth
        if shortlist:
            index.k_factor = shortlist
        return np.asarray(index.search(queries, 10)[1])

    return search


def faiss_graph(name: str, kind: str) -> Peer:
    """Return one of faiss's HNSW indexes."""
    index = hnsw_index(name, kind)

    def search(queries: Array, breadth: int) -> Array:
        index.hnsw.efSearch = breadth
        return np.asarray(index.search(queries, 10)[1])

    return search


def symphony(name: str) -> Peer:
    """Return SymphonyQG."""
    index = symphony_index(name)
    return lambda queries, breadth: np.asarray(index.search(queries, 10, max(breadth, 10))[0])


def hnswlib_graph(name: str) -> Peer:
    """Return hnswlib's index of unit vectors."""
    import hnswlib

    base, path = getattr(vectors, name)().base, harness.cache(f"{name}.hnswlib")
    if not path.exists():
        index = hnswlib.Index("ip", base.shape[1])
        index.init_index(len(base), M=16, ef_construction=200)
        index.add_items(base, num_threads=1)
        with replacing(path) as scratch:
            index.save_index(str(scratch))
    index = hnswlib.Index("ip", base.shape[1])
    index.load_index(str(path))

    def search(queries: Array, breadth: int) -> Array:
        index.set_ef(breadth)
        return np.asarray(index.knn_query(queries, 10, num_threads=1)[0])

    return search


@functools.cache
def _scann_index(name: str, leaves: int) -> Any:
    import scann

    folder = harness.cache(f"{name} {leaves}.scann")
    if not folder.exists():
        base = getattr(vectors, name)().base
        builder = scann.scann_ops_pybind.builder(base, 10, "dot_product")
        builder = builder.tree(leaves, leaves // 10, len(base), quantize_centroids=True)
        index = builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(50).build()
        folder.mkdir()
        index.serialize(str(folder))
    return scann.scann_ops_pybind.load_searcher(str(folder))


def scann_tree(name: str, leaves: int, shortlist: int) -> Peer:
    """Return ScaNN's index of unit vectors, whose breadth is the number of leaves to search."""
    index = _scann_index(name, leaves)
    return lambda queries, breadth: index.search_batched(queries, 10, 10 * shortlist, breadth)[0]


def breadth_for(
    key: str, search: Callable[[int], Array], data: vectors.Dataset, recall: float
) -> int:
    """Return the least breadth, up to 512, at which ``search`` reaches the recall."""
    path = harness.cache(f"{key} {recall}.json")
    if not path.exists():
        breadth = least_setting(lambda breadth: data.recall(search(breadth)), recall, 4, 512)
        path.write_text(json.dumps(breadth))
    return int(json.loads(path.read_text()))
