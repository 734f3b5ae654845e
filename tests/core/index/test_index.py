"""What an index does for every builder: ids, adding, removing, subsets, radii and threads."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from nearkin import registry
from nearkin.testing.neighbors import GROUP, grouped, judge, true_distances

PROBLEM, QUERIES = grouped("float32", "l2", 900)
VECTORS = PROBLEM.vectors


def test_own_ids_come_back(method):
    ids = np.random.default_rng(0).permutation(900) * 10**12 + 7
    plain = nk.build_index(VECTORS, method=method).search(QUERIES, GROUP)
    index = nk.build_index(VECTORS, method=method, ids=ids)
    found = index.search(QUERIES, GROUP).indices
    assert np.array_equal(found, np.where(plain.indices < 0, -1, ids[plain.indices]))
    assert np.array_equal(index.ids, ids)


@pytest.mark.parametrize("start", [0, 1, 600])
def test_added_rows_are_found(method, exact, start):
    index = nk.build_index(VECTORS[:start], method=method)
    for at in range(start, 900, 37):
        assert index.add(VECTORS[at : at + 37]).tolist() == list(range(at, min(at + 37, 900)))
    assert len(index) == 900
    judge(index.search(QUERIES, GROUP), PROBLEM, QUERIES, GROUP, exact=exact)


@pytest.mark.parametrize("kept", [0.75, 0.3, 0.02, 0])
def test_removed_and_disallowed_rows_are_not_found(method, exact, kept):
    mask = np.random.default_rng(1).random(900) < kept
    index = nk.build_index(VECTORS[:800], method=method)
    index.add(VECTORS[800:])
    subset = index.search(QUERIES, 1, allowed=[*np.flatnonzero(mask), -5, 10**6])
    index.remove(np.flatnonzero(~mask))
    assert np.array_equal(index.ids, np.flatnonzero(mask))
    for answer in subset, index.search(QUERIES, 1):
        judge(answer, PROBLEM, QUERIES, 1, exact=exact, allowed=mask, recall=0.25)


def test_radius_search_gives_all_within_the_radius(method, exact):
    index = nk.build_index(VECTORS, method=method)
    truth = true_distances(QUERIES, VECTORS, "l2")
    for radius in (-1, 60, 165):
        starts, distances, indices = index.search_radius(QUERIES, radius)
        assert starts[0] == 0 and starts[-1] == len(distances) == len(indices)
        assert np.all(distances <= radius)
        for row, first, last in zip(truth, starts, starts[1:]):
            assert np.all(np.diff(distances[first:last]) >= 0)
            assert not exact or set(indices[first:last]) == set(np.flatnonzero(row <= radius))
        assert len(indices) >= 0.6 * np.sum(truth <= min(radius, 60))


def test_changed_index_survives_saving_and_pickling(method, tmp_path):
    index = nk.build_index(VECTORS[:700], method=method, ids=np.arange(700)[::-1] * 2)
    index.add(VECTORS[700:890])
    index.add(VECTORS[890:], ids=np.arange(10) * 2 + 1)
    index.remove([0, 3, 1400])
    index.save(tmp_path / "a.nk")
    for copy in nk.load(tmp_path / "a.nk"), pickle.loads(pickle.dumps(index)):
        assert (repr(copy), copy.searcher, copy.nbytes) == (
            repr(index),
            index.searcher,
            index.nbytes,
        )
        assert np.array_equal(copy.search(QUERIES).indices, index.search(QUERIES).indices)
        assert copy.add(VECTORS[0]) == [1589]


def test_threads_search_while_another_writes(method):
    index = nk.build_index(VECTORS[:500], method=method)

    def write():
        for at in range(500, 900, 20):
            index.add(VECTORS[at : at + 20])
            index.remove([at - 500])

    def read(query):
        answers = [index.search(query, 1) for _ in range(10)]
        for answer in answers:
            judge(answer, PROBLEM, query[None], 1, exact=False, recall=None)

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(write)
        list(pool.map(read, QUERIES[:6]))
        writer.result()
    assert set(index.ids) == set(range(900)) - set(range(0, 400, 20))


def test_index_does_not_follow_the_callers_arrays(method):
    vectors, more, ids = VECTORS[:300].copy(), VECTORS[300:320].copy(), np.arange(300)[::-1].copy()
    index = nk.build_index(vectors, method=method, ids=ids)
    returned = index.add(more, ids=np.arange(20) * 2 + 500)
    before = index.search(VECTORS[290:320])
    vectors[:] = more[:] = ids[:] = returned[:] = 0
    assert np.array_equal(index.search(VECTORS[290:320]).indices, before.indices)


def test_ids_are_never_reused_but_may_be_given_again():
    index = nk.build_index([[0], [1], [2]])
    index.remove(2)
    assert index.add([5]) == [3]
    with pytest.raises(nk.InputError, match="id 1 is in the index already"):
        index.add([[7], [8]], ids=[9, 1])
    with pytest.raises(nk.InputError, match="id 2 is not in the index"):
        index.remove([0, 2])
    index.add([9], ids=[2])
    assert index.search([9], k=5).indices.tolist() == [[2, 3, 1, 0, -1]]


@pytest.mark.parametrize(
    ("ids", "message"),
    [([1, 1], "more than once"), ([-1, 2], "wanted 0 to"), ([0.5, 1], "fit int64"), ([1], "shape")],
)
def test_bad_ids_are_refused(ids, message):
    with pytest.raises(nk.InputError, match=message):
        nk.build_index([[0], [1]], ids=ids)


def test_a_mask_is_not_taken_for_ids():
    with pytest.raises(nk.InputError, match="allowed is a mask"):
        nk.build_index([[0], [1]]).search([0], allowed=[True, False])


def test_wider_vectors_can_join_bytes():
    index = nk.build_index(np.arange(40, dtype=np.uint8)[:, None])
    for value in np.arange(300) - 0.1:
        index.add([value])
        assert index.search([value], k=1).distances == 0


def test_single_adds_rebuild_a_linear_number_of_rows():
    built = []
    exact = registry.current().find("index_builders", "exact")

    class Counting:
        @staticmethod
        @nk.hookimpl
        def nearkin_index_builders():
            def build(problem, options, context):
                built.append(len(problem.vectors))
                return nk.build_index(problem.vectors, method="exact").structure

            return [nk.Builder("counting", build, exact=True, vectors=exact.vectors)]

    with registry.isolated(Counting):
        index = nk.build_index(np.zeros((60_000, 1), np.float32), method="counting")
        for value in np.arange(8000, dtype=np.float32):
            index.add(value[None])
        assert index.search([7999], k=1).indices == 67_999
    assert len(built) == 3


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 300)), max_size=8), st.integers(0, 99))
def test_any_history_matches_a_dictionary(steps, seed):
    rng = np.random.default_rng(seed)
    index, model = nk.build_index(np.empty((0, 2), np.float32)), {}
    for adding, count in steps:
        if adding:
            ids = rng.permutation(sorted(set(range(700)) - model.keys()))[:count]
            vectors = rng.random((len(ids), 2), np.float32)
            index.add(vectors, ids)
            model |= dict(zip(ids.tolist(), vectors))
        else:
            ids = rng.permutation(list(model))[:count]
            index.remove(ids)
            model = {key: value for key, value in model.items() if key not in set(ids)}
        assert index.ids.tolist() == list(model)
        nearest = sorted(model, key=lambda key: np.hypot(*model[key].astype(float)))
        assert index.search([0, 0], k=4).indices[0].tolist() == (nearest + [-1] * 4)[:4]


def test_nbytes_counts_what_searching_keeps(method):
    vectors = np.random.default_rng(0).normal(size=(8000, 48)).astype(np.float32)
    index = nk.build_index(vectors, method=method)
    pickle.loads(pickle.dumps(index)).search(vectors[:60])  # This imports what searching needs.
    tracemalloc.start()
    index.search(vectors[:2000], 1, threads=1)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert index.structure.nbytes + kept == pytest.approx(index.nbytes, rel=0.1, abs=60_000)


@pytest.mark.parametrize("builder", [{}, {"method": "exact"}])
def test_a_file_is_checked_by_its_layout_whichever_builder_it_names(builder):
    restore, (arrays, facts) = nk.build_index(VECTORS, method="ivf").__reduce__()
    arrays["structure.starts"] = arrays["structure.starts"] * 10**6
    with pytest.raises((ValueError, LookupError)):
        restore(arrays, {**facts, "builder": builder})


def test_one_query_merges_added_rows_as_a_batch_does():
    index = nk.build_index(VECTORS[:700])
    index.add(VECTORS[600:800])
    index.add(VECTORS[790:800])
    batch = index.search(VECTORS[590:810], 3)
    for at, query in enumerate(VECTORS[590:810]):
        assert np.array_equal(index.search(query, 3).indices[0], batch.indices[at])
