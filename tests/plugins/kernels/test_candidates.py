"""What the three methods that propose candidates must all do."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from nearkin.testing.neighbors import true_distances
from nearkin_plugins.kernels import candidates

BUDGETS = {"kdforest": "checks", "lsh": "checks", "graph": "beam"}
each_method = pytest.mark.parametrize("method", BUDGETS)


def sheet(count, dimension=24, dtype="float32"):
    """Return vectors that lie near a space of five dimensions, and 40 queries."""
    rng = np.random.default_rng(dimension)
    values = rng.normal(size=(count + 40, 5)) @ rng.normal(size=(5, dimension)) * 12
    values = (values + rng.normal(size=values.shape) + 128 * (dtype == "uint8")).clip(-255, 255)
    values = (values.clip(0) if dtype == "uint8" else values).astype(dtype)
    return values[40:], values[:40]


def recall(rows, table):
    bound = np.sort(table, axis=1)[:, rows.shape[1] - 1, None]
    return np.mean((rows >= 0) & (np.take_along_axis(table, rows, 1) <= bound))


@each_method
@pytest.mark.parametrize(
    ("dtype", "metric", "dimension"),
    [("uint8", "l2", 128), ("uint8", "l2", 37), ("float32", "l2", 37), ("float32", "cosine", 37)],
)
def test_distances_are_exact_and_most_neighbors_found(level, method, dtype, metric, dimension):
    vectors, queries = sheet(1500, dimension, dtype)
    table = true_distances(queries, vectors, metric)
    budget = {"beam": 20} if method == "graph" else {"checks": 400}
    distances, rows = nk.build_index(vectors, metric, method=method).search(queries, **budget)
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, 1), rtol=1e-5, atol=1e-7)
    assert recall(rows, table) > 0.9


@each_method
@given(st.integers(1, 300), st.integers(1, 20), st.integers(1, 40))
def test_a_budget_for_everything_is_exact_with_ties_to_the_lower_row(method, count, dimension, k):
    vectors = np.random.default_rng(count).integers(0, 3, (count + 4, dimension), np.uint8)
    table = true_distances(vectors[:4], vectors[4:], "l2")
    index = nk.build_index(vectors[4:], method=method)
    found = index.search(vectors[:4], min(k, count), **{BUDGETS[method]: 10**30})
    np.testing.assert_array_equal(found.indices, np.argsort(table, kind="stable")[:, :k])


@each_method
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1e-130, 0), (1, 1e12)])
def test_scale_and_offset_cost_no_recall(method, scale, offset):
    vectors, queries = sheet(1500, dtype="float64" if offset or scale < 1e-99 else "float32")
    budget = {"beam": 20} if method == "graph" else {"checks": 400}
    index = nk.build_index(vectors * scale + offset, method=method)
    rows = index.search(queries * scale + offset, **budget).indices
    assert recall(rows, true_distances(queries, vectors, "l2")) > 0.9


@each_method
def test_a_distance_too_large_to_report_is_refused(method):
    index = nk.build_index(np.full((3, 2), 3e38, np.float32), method=method)
    with pytest.raises(nk.InputError, match="scale the vectors"):
        index.search(np.full(2, -3e38, np.float32))
    assert index.search(np.full(2, 3e38, np.float32), 1).distances == 0


@each_method
def test_recall_holds_when_the_query_s_surroundings_are_not_allowed(method):
    vectors, queries = sheet(3000)
    queries = queries[queries[:, 0] < 0]
    allowed = np.flatnonzero(vectors[:, 0] > 10)
    table = np.where(vectors[:, 0] > 10, true_distances(queries, vectors, "l2"), np.inf)
    budget = {"beam": 20} if method == "graph" else {"checks": 500}
    rows = nk.build_index(vectors, method=method).search(queries, allowed=allowed, **budget).indices
    assert np.isin(rows, allowed).all()
    assert recall(rows, table) > 0.85


@each_method
def test_threads_may_mix_their_k_and_dtype(method):
    vectors, queries = sheet(1500)
    index = nk.build_index(vectors, method=method, searcher={BUDGETS[method]: 100})
    calls = [(queries.astype(dtype), k) for dtype in ("f4", "f8", "i1") for k in (1, 40, 7)] * 3
    wanted = [pickle.loads(pickle.dumps(index)).search(*call) for call in calls[:9]] * 3
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(lambda call: index.search(*call), calls)), wanted)


@each_method
def test_a_long_search_can_be_cancelled(method):
    vectors, queries = sheet(1500)
    index = nk.build_index(vectors, method=method)
    context = nk.Context(threads=1, progress=lambda *_: context.cancel())
    with pytest.raises(nk.CancelledError):
        index.search(np.tile(queries, (50, 1)), context=context)


def test_arrays_that_straddle_cache_lines_are_copied_once():
    memory = np.arange(1000, dtype=np.uint8)
    start = (8 - memory.ctypes.data) % 64
    vectors = memory[start : start + 640].reshape(10, 64)
    structure = nk.IndexProblem(vectors).structure("test/1", {"vectors": vectors})
    copy = candidates.resident(structure, "vectors")["vectors"]
    assert copy.ctypes.data % 64 == 0
    np.testing.assert_array_equal(copy, vectors)
    assert candidates.resident(structure, "vectors")["vectors"] is copy
