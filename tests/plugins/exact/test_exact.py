import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin.testing.neighbors import true_distances
from nearkin_plugins.exact import flat
from nearkin_plugins.kernels import scan

DTYPES = ["uint8", "int8", "float16", "float32", "float64"]
METRICS = ["l2", "cosine", "dot", "l1"]


def random_vectors(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(256, size=shape).astype(dtype)


def oracle(queries, base, metric):
    if metric in ("l2", "l1"):
        name = {"l2": "euclidean", "l1": "cityblock"}[metric]
        return cdist(queries.astype(float), base.astype(float), name)
    return true_distances(queries, base, metric)


def search(base, queries, metric="l2", k=3, **keywords):
    return nk.build_index(base, metric, method="exact").search(queries, k, **keywords)


def assert_exact(base, queries, metric="l2", k=3, allowed=None, max_distance=None):
    distances, rows = search(base, queries, metric, k, allowed=allowed, max_distance=max_distance)
    truth = oracle(queries, base, metric)
    noise = 1e-13 * (1 if metric == "cosine" else np.abs(truth).max() * (metric == "dot"))
    if allowed is not None:
        truth[:, np.setdiff1d(np.arange(len(base)), allowed)] = np.inf
    if max_distance is not None:
        truth[truth > max_distance] = np.inf
    truth = np.pad(truth, [(0, 0), (0, k)], constant_values=np.inf)
    order = np.argsort(truth, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(truth, order, 1)
    np.testing.assert_allclose(np.take_along_axis(truth, rows, 1), best, rtol=1e-13, atol=noise)
    np.testing.assert_allclose(distances, best, rtol=2e-7, atol=noise + 1e-44)
    if base.itemsize == queries.itemsize == 1 and metric != "cosine":
        np.testing.assert_array_equal(rows, np.where(best < np.inf, order, -1))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_metric_matches_the_definition(level, dtype, metric):
    rng = np.random.default_rng(0)
    for count, dimension, k in [(4200, 3, 1), (1300, 37, 10), (300, 128, 2), (950, 301, 40)]:
        base = random_vectors(rng, (count, dimension), dtype)
        assert_exact(base, random_vectors(rng, (37, dimension), dtype), metric, k)


@pytest.mark.parametrize("size", [1, 3, 32, 61, 64, 200])
def test_hamming_matches_the_definition(level, size):
    bits = random_vectors(np.random.default_rng(0), (4213 if size < 33 else 1413, size), "uint8")
    bits[5] = ~bits[-1]
    assert_exact(bits[:-13], bits[-13:], "hamming", 5)
    assert_exact(bits[:40], bits[-1:], "hamming", 40)


@pytest.mark.parametrize("metric", METRICS)
def test_queries_may_have_another_dtype(level, metric):
    rng = np.random.default_rng(1)
    for dtype in DTYPES:
        base = random_vectors(rng, (200, 20), dtype)
        for other in ("float32", "float64"):
            queries = base[:9] + rng.normal(size=(9, 20)) * np.logspace(-3, 5, 9)[:, None]
            assert_exact(base, queries.astype(other), metric)


@given(
    st.integers(0, 2**32), st.sampled_from(DTYPES), st.sampled_from(METRICS), st.integers(1, 1500),
    st.integers(1, 140), st.integers(1, 70), st.floats(0.06, 1), st.floats(0.001, 0.999),
)  # fmt: skip
def test_allowed_and_max_distance_are_honoured(seed, dtype, metric, count, size, k, share, near):
    rng = np.random.default_rng(seed)
    base, queries = (random_vectors(rng, (n, size), dtype) for n in (count, 11))
    levels = np.unique(oracle(queries, base, metric).round(2))
    limit = float(levels[int(near**3 * len(levels))]) + 0.005
    allowed = np.flatnonzero(rng.random(count) < share)
    assert_exact(base, queries, metric, k, allowed, limit)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("dimension", [128, 1000, 32768, 70000])
def test_extreme_bytes_overflow_no_sum(level, dtype, dimension):
    rng = np.random.default_rng(2)
    limits = np.iinfo(dtype)
    shares = np.linspace(0, 1, 20)[:, None]
    base = np.where(rng.random((20, dimension)) < shares, limits.max, limits.min).astype(dtype)
    for metric in ("l2", "dot", "l1"):
        assert_exact(base, base[[0, 1, 9, 18, 19]], metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1000), ("float64", 1e9)])
def test_far_from_the_origin_is_exact(level, dtype, offset, metric):
    vectors = (np.random.default_rng(3).normal(size=(1040, 32)) + offset).astype(dtype)
    assert_exact(vectors[40:], vectors[:40], metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("outlier", [1e3, 1e7, 1e18])
def test_outliers_and_tight_groups_are_exact(level, outlier, metric):
    vectors = np.random.default_rng(4).normal(size=(1540, 20)).astype("float32")
    vectors[::2] += 300
    vectors[[7, 700]] *= outlier
    assert_exact(vectors[40:], vectors[:40], metric)


@pytest.mark.parametrize("metric", ["l2", "cosine", "l1"])
@pytest.mark.parametrize(
    ("dtype", "power"),
    [("float32", 110), ("float32", -110), *(("float64", p) for p in (1000, 480, -480, -1000))],
)
def test_huge_and_tiny_values_have_the_same_neighbours(level, dtype, power, metric):
    vectors = np.random.default_rng(5).normal(size=(210, 17)).astype(dtype)
    plain = search(vectors[10:], vectors[:10], metric)
    vectors = np.ldexp(vectors, power)
    scaled = search(vectors[10:], vectors[:10], metric)
    np.testing.assert_array_equal(scaled.indices, plain.indices)
    wanted = plain.distances if metric == "cosine" else np.ldexp(plain.distances, power)
    np.testing.assert_allclose(scaled.distances, wanted, rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "size", "metric"),
    [("f4", 1e30, "dot"), ("f4", 3e38, "l2"), ("f8", 1e200, "dot"), ("f8", 1e-200, "dot"),
     ("f8", 1.7e308, "l2"), ("f8", 1.7e308, "l1")],
)  # fmt: skip
def test_distances_that_cannot_be_reported_are_refused(dtype, size, metric):
    base = np.full((30, 4), size, dtype)
    with pytest.raises(nk.InputError, match="scale the vectors"):
        search(base, -base, metric)


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_zero_vectors_tie_with_everything(level, metric):
    vectors = np.random.default_rng(6).normal(size=(300, 20)).astype("float32") + 3
    vectors[::7] = 0
    assert_exact(vectors, -vectors[:15], metric, 5)
    assert search(vectors, np.zeros((9, 20)), metric).indices.tolist() == [[0, 1, 2]] * 9


@pytest.mark.parametrize(("dtype", "metric"), [("u1", "l2"), ("u1", "hamming"), ("f4", "cosine")])
def test_identical_rows_go_to_the_lowest_allowed(level, dtype, metric):
    pair = random_vectors(np.random.default_rng(7), (2, 24), dtype)
    base = np.tile(pair, (1500, 1))
    rows = search(base, base[:80], metric, allowed=np.arange(10, 3000)).indices
    assert rows.tolist() == [[10, 12, 14], [11, 13, 15]] * 40


def test_rows_in_falling_order_of_distance_are_exact(level):
    base = np.linspace(9, 1, 5000, dtype="float32")[:, None] * np.ones(16, "float32")
    assert_exact(base, base[-6:] / 2, k=7)


def test_batch_size_and_threads_change_nothing(level):
    vectors = np.random.default_rng(8).normal(size=(3900, 40)).astype("float32")
    index = nk.build_index(vectors[900:], method="exact")
    singles = [index.search(query, 4) for query in vectors[:12]]
    for threads in (1, 3):
        whole = index.search(vectors[:900], 4, threads=threads)
        for column, parts in zip(whole, zip(*singles)):
            np.testing.assert_array_equal(column[:12], np.concatenate(parts))


@pytest.mark.parametrize("kept", [0, 1 << 30])
def test_slabs_merge_to_the_same_answer(monkeypatch, kept):
    monkeypatch.setattr(flat, "_SLAB_ROWS", 130)
    monkeypatch.setattr(flat, "_MOST_KEPT_BYTES", kept)
    base = np.random.default_rng(9).integers(3, size=(530, 6)).astype("uint8")
    assert_exact(base, base[:20], k=15, allowed=np.arange(3, 525))
    assert_exact(base, base[:1], k=200, max_distance=1.5)


@pytest.mark.parametrize("metric", METRICS)
def test_ordinary_vectors_need_few_rechecks(level, metric):
    vectors = np.random.default_rng(10).normal(size=(4050, 64)).astype("float32")
    index = nk.build_index(vectors[50:], metric, method="exact")
    index.search(vectors[:50], 2)
    (coding,) = index.structure.cache["slabs"][0][1].codings.values()
    rows = scan.nearest(coding, vectors[:50], 2, patience=100)[1]
    assert not coding.in_floats
    assert np.all(rows >= 0)


def test_a_reported_distance_is_within_itself_as_a_radius():
    vectors = np.random.default_rng(11).normal(size=(200, 20)).astype("float32")
    index = nk.build_index(vectors[1:], method="exact")
    for rank, radius in enumerate(index.search(vectors[0], 20).distances[0]):
        assert len(index.search_radius(vectors[0], radius).indices) == rank + 1


def test_lidar_points_as_they_are_surveyed(data):
    points = np.load(data / "points" / "isprs_lidar_1m.npy")[:30_000]
    assert_exact(points, points[::500] + 0.25, k=4)
