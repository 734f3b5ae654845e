from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin_plugins.kdtree import build


def oracle(points, queries, k, metric="l2"):
    table = cdist(queries, points, {"l2": "euclidean", "l1": "cityblock"}[metric])
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, 1), rows


def tree(points, metric="l2", **keywords):
    return nk.build_index(points, metric, method="kdtree", **keywords)


@pytest.mark.parametrize("metric", ["l2", "l1"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "float16", "float32", "float64"])
def test_ties_on_a_grid_go_to_the_lower_row(level, metric, dtype):
    rng = np.random.default_rng(0)
    points = (rng.integers(0, 9, (1500, 3)) - 4 * (dtype != "uint8")).astype(dtype)
    queries = points[:260:10] + np.array([1, 0, 2], dtype)
    index = tree(points, metric)
    for k in (1, 10, 50):
        distances, rows = oracle(points, queries, k, metric)
        found = index.search(queries, k)
        np.testing.assert_array_equal(found.indices, rows)
        np.testing.assert_allclose(found.distances, distances, rtol=1e-6)
    np.testing.assert_array_equal(build.vectors(index.structure, np.arange(1500)), points)


@given(st.integers(1, 1100), st.integers(1, 9), st.integers(1, 40), st.booleans())
def test_any_size_matches_the_oracle(count, dimension, k, wide):
    rng = np.random.default_rng(count)
    points = rng.normal(size=(count, dimension)).astype(np.float32)
    queries = rng.normal(size=(7, dimension)).astype(np.float64 if wide else np.float32)
    distances, _ = oracle(points, queries, k)
    found = tree(points).search(queries, min(k, count))
    np.testing.assert_allclose(found.distances, distances, rtol=1e-12 if wide else 1e-5)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_squares_beyond_float32_are_still_right(scale):
    points = (np.random.default_rng(1).normal(size=(300, 2)) * scale).astype(np.float32)
    found = tree(points[20:]).search(points[:20], 3)
    np.testing.assert_array_equal(found.indices, oracle(points[20:], points[:20], 3)[1])


def test_squares_beyond_float64_are_refused():
    with pytest.raises(nk.InputError, match="scale the points"):
        tree([[1e200], [2e200]]).search([[0.0]])


def test_radius_and_allowed_match_the_oracle(level):
    rng = np.random.default_rng(2)
    points = rng.integers(0, 30, (2000, 2)).astype(np.float32)
    allowed = np.flatnonzero(rng.random(2000) < 0.5)
    starts, _, rows = tree(points).search_radius(points[:9], 5, allowed=allowed)
    for query, (distances, order) in enumerate(zip(*oracle(points[allowed], points[:9], 2000))):
        wanted = allowed[order[distances <= 5]]
        np.testing.assert_array_equal(rows[starts[query] : starts[query + 1]], wanted)


def test_identical_rows_cost_one_leaf():
    index = tree(np.full((50_000, 3), 7, np.float32))
    queries = [[7, 7, 7], [0.3, 9.1, 2.7]]
    np.testing.assert_array_equal(index.search(queries, 5).indices, [range(5)] * 2)
    np.testing.assert_array_equal(nk.count_visits(index, queries, 5), [32, 32])


def test_tight_clusters_far_apart_are_still_cut_in_double_precision():
    points = np.random.default_rng(3).random((20_000, 2)) * 1e-3
    points[::2] += 1e9
    assert nk.count_visits(tree(points), points[:200], 1).mean() < 100


def test_tolerance_bounds_the_error_and_saves_visits():
    points = np.random.default_rng(4).normal(size=(8000, 6))
    exact, rough = (tree(points[300:], searcher={"tolerance": t}) for t in (0.0, 1.0))
    queries = points[:300]
    assert np.all(rough.search(queries).distances <= 2 * exact.search(queries).distances)
    assert nk.count_visits(rough, queries).sum() < nk.count_visits(exact, queries).sum() / 2


def test_auto_takes_the_tree_for_few_dimensions_only():
    points = np.random.default_rng(5).random((2000, 32))
    assert nk.build_index(points[:, :3]).method == "kdtree"
    assert nk.build_index(points).method != "kdtree"
    with pytest.raises(nk.InputError, match="wanted 'kdtree'"):
        nk.count_visits(nk.build_index(points), points)


@pytest.mark.parametrize("name", ["rows", "axes"])
def test_numbers_out_of_range_fail_validation(name):
    structure = tree(np.random.default_rng(6).random((100, 3))).structure
    build.validate(structure)
    arrays = {**structure.arrays, name: structure.arrays[name] + 3}
    with pytest.raises(ValueError, match="out of range"):
        build.validate(attrs.evolve(structure, arrays=arrays))


def test_lidar_points_as_they_are(data):
    points = np.load(data / "points" / "isprs_lidar_1m.npy")
    queries = points[::200] + np.float32([0.25, 0.5, 0.1])
    index = tree(points, threads=2)
    distances, _ = cKDTree(points, balanced_tree=False).query(queries, 10)
    np.testing.assert_allclose(index.search(queries, threads=2).distances, distances, rtol=1e-6)
    assert nk.count_visits(index, queries).mean() < 200


def test_the_example_pipeline_runs(tmp_path):
    points = np.random.default_rng(7).random((900, 3))
    np.save(tmp_path / "cloud.npy", points)
    pipeline = nk.Pipeline.read(Path(__file__).parents[3] / "examples/pipelines/point_cloud.toml")
    pipeline.run(cloud=tmp_path / "cloud.npy").write(tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "neighbors.npy"), oracle(points, points, 8)[1])
    assert 32 <= np.load(tmp_path / "visits.npy").mean() < 200


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dimension", [3, 14])
def test_batches_and_single_queries_match_the_oracle_at_each_k(level, dtype, dimension):
    points, queries = np.split(np.random.default_rng(8).random((4200, dimension), dtype), [4000])
    distances, rows = oracle(points, queries, 25)
    index = tree(points)
    for k in (2, 10, 24, 25):
        found = index.search(queries, k)
        np.testing.assert_allclose(found.distances, distances[:, :k], rtol=1e-6)
        assert np.mean(found.indices == rows[:, :k]) > 0.999
        np.testing.assert_array_equal(index.search(queries[9], k).indices[0], found.indices[9])
    repeated = index.search(np.repeat(queries, 3, axis=0), 2, max_distance=distances[0, 0] * 1.001)
    wanted = np.where(distances[:, :2] <= distances[0, 0] * 1.001, rows[:, :2], -1)
    np.testing.assert_array_equal(repeated.indices[::3], wanted)
