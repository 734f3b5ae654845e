import attrs
import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

import nearkin as nk
from nearkin_plugins.graph import build


def graph(vectors, metric="l2", **options):
    return nk.build_index(vectors, metric, method="graph", **options)


def cloud(count, dimension=12, seed=0):
    return np.split(np.random.default_rng(seed).normal(size=(count + 100, dimension)), [count])


def recall(index, vectors, queries, k=10, **options):
    truth = nk.build_index(vectors, index.metric, method="exact").search(queries, k).distances
    found = index.search(queries, k, **options).distances
    return np.mean(found <= truth[:, -1:] + 1e-6 * abs(truth[:, -1:]))


@pytest.mark.parametrize(
    ("metric", "dtype", "dimension", "walked"),
    [
        ("l1", "uint8", 64, None),
        ("hamming", "uint8", 32, None),
        ("hamming", "uint8", 11, None),
        ("l2", "int8", 12, "uint8"),
        ("l1", "float16", 12, "uint8"),
        ("l2", "float32", 2, "float32"),
        ("l1", "float64", 2, "float32"),
        ("dot", "float32", 16, "float32"),
    ],
)
def test_each_kind_of_point_leads_to_the_neighbors(level, metric, dtype, dimension, walked):
    mixing = np.random.default_rng(1).normal(size=(6, dimension))
    values = [part @ mixing * 10 for part in cloud(2500 if dimension == 2 else 1200, 6)]
    if dimension == 2:
        values[0][0] = 1e4
    if dtype == "uint8":
        values = [(part + 128).clip(0, 255) for part in values]
    vectors, queries = (part.astype(dtype) for part in values)
    index = graph(vectors, metric, build_beam=48)
    assert getattr(index.structure.arrays.get("points"), "dtype", None) == walked
    assert recall(index, vectors, queries, beam=24) > 0.93


def test_unit_vectors_are_walked_as_bytes_under_dot():
    vectors, queries = cloud(1500, 20)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    index = graph(vectors * 7, "dot")
    assert index.structure.arrays["points"].dtype == np.uint8
    assert recall(index, vectors * 7, queries, beam=40) > 0.95


def test_a_wider_beam_finds_more(level):
    vectors, queries = cloud(2000, 32)
    index = graph(vectors, degree=8, build_beam=24)
    recalls = [recall(index, vectors, queries, beam=beam) for beam in (10, 67, 203, 900)]
    assert recalls == sorted(set(recalls))
    assert recalls[0] < 0.7 < 0.97 < recalls[-1]
    assert recall(index, vectors, queries, 300) > 0.85


def test_far_clusters_stay_connected_and_threads_change_nothing():
    rng = np.random.default_rng(2)
    vectors, queries = cloud(12_000, 8)
    centers = rng.normal(0, 30, (40, 8))
    vectors, queries = (part + centers[np.arange(len(part)) % 40] for part in (vectors, queries))
    index, twin = (graph(vectors, build_beam=32, threads=threads) for threads in (1, 3))
    np.testing.assert_equal(dict(index.structure.arrays), dict(twin.structure.arrays))
    layers, links = index.structure.arrays["layers"], index.structure.arrays["links"]
    assert np.diff(layers).tolist() == [2048, 12_000]
    ends = np.repeat(np.arange(12_000), 32), links[2048:].ravel()
    matrix = coo_array((np.ones(12_000 * 32), ends))
    assert len(csgraph.breadth_first_order(matrix, 0, return_predecessors=False)) > 11_990
    assert recall(index, vectors, queries, beam=20) > 0.97


def test_identical_rows_share_a_node_and_ties_go_to_the_lower_row():
    distinct, queries = cloud(500)
    vectors = np.concatenate([np.repeat(distinct[:1], 20_000, axis=0), distinct, distinct])
    index = graph(vectors)
    assert len(index.structure.arrays["copy_starts"]) == 501
    assert index.search(distinct[0]).indices.tolist() == [list(range(10))]
    assert index.search(distinct[7], 2).indices.tolist() == [[20_007, 20_507]]
    assert recall(index, vectors, queries) > 0.97
    index.remove([20_007])
    assert index.search(distinct[7], 1).indices.tolist() == [[20_507]]


def test_a_beam_crowded_out_by_removed_rows_falls_back_on_a_scan():
    line = np.arange(12_000, dtype=np.float32)[:, None]
    index = graph(line, build_beam=16)
    found = index.search([[0]], 3, allowed=np.arange(9000, 12_000), beam=100)
    assert found.indices.tolist() == [[9000, 9001, 9002]]


def test_a_recall_chooses_the_graph_for_one_query_at_a_time():
    vectors, queries = cloud(3000, 16)
    index = nk.build_index(vectors, recall=0.9, batch_size=1)
    assert index.method == "graph"
    assert recall(index, vectors, queries) >= 0.89
    assert nk.build_index(vectors, recall=0.9).method != "graph"
    assert nk.build_index(vectors, batch_size=1).method == "exact"
    assert nk.build_index(vectors[:, :3], recall=0.9, batch_size=1).method == "kdtree"


def test_too_many_columns_are_declined():
    with pytest.raises(nk.InputError, match="65,536 columns"):
        graph(np.zeros((2, 65_537), np.uint8))


@pytest.mark.parametrize("name", ["rows", "links", "layers", "copy_starts"])
def test_numbers_out_of_range_fail_validation(name):
    structure = graph(cloud(100)[0]).structure
    arrays = {**structure.arrays, name: structure.arrays[name] + 1}
    with pytest.raises(ValueError, match=r"out of range|wrong sizes|do not fill"):
        build.validate(attrs.evolve(structure, arrays=arrays))
