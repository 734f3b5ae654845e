"""A stated recall holds, to within 0.01, on queries that tuning never saw."""

import functools

import numpy as np
import pytest

import nearkin as nk
from nearkin import registry

COUNT = 6000


@functools.cache
def dataset(name):
    """Return the metric, the base and unseen queries."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(40, 24))
    values = centers[rng.zipf(1.5, COUNT + 1500) % 40] + rng.normal(0, 0.6, (COUNT + 1500, 24))
    if name == "copies":  # Each row has near-copies, which no later query will have.
        values[:COUNT] = np.repeat(values[: COUNT // 12], 12, 0) + rng.normal(0, 0.02, (COUNT, 24))
    if name == "bits":
        values = np.packbits(values @ rng.normal(size=(24, 96)) > 0, axis=1)
    metric = {"bits": "hamming", "copies": "cosine"}.get(name, "l2")
    return metric, *np.split(values if name == "bits" else values.astype(np.float32), [COUNT])


def reached(index, base, queries, k=10):
    truth = nk.build_index(base, index.metric).search(queries, k).distances
    rows = index.search(queries, k).indices
    if index.metric == "hamming":
        distances = np.bitwise_count(queries[:, None] ^ base[rows]).sum(axis=2)
        return np.mean((rows >= 0) & (distances <= truth[:, -1:]))
    true_rows = nk.build_index(base, index.metric).search(queries, k).indices
    return np.mean((rows[:, :, None] == true_rows[:, None]).any(axis=2))


@pytest.mark.parametrize("name", ["clusters", "copies", "bits"])
def test_the_recall_holds_on_unseen_queries(method, exact, name):
    metric, base, queries = dataset(name)
    builder = registry.current().find("index_builders", method)
    if exact or builder.objection(nk.IndexProblem(base, metric)):
        pytest.skip("there is nothing to tune")
    index = nk.build_index(base, metric, method=method, recall=0.8)
    assert reached(index, base, queries) >= 0.79
    assert reached(index.tune(0.95, 1), base, queries, 1) >= 0.94


def test_tuning_on_real_queries_wastes_little():
    _, base, queries = dataset("clusters")
    index = nk.build_index(base, method="ivf", lists=200)
    before = index.searcher
    tuned = index.tune(0.8, queries=queries[:1000])
    assert 0.79 <= reached(tuned, base, queries[1000:]) < 0.86
    assert tuned.structure is index.structure
    assert index.searcher == before


def test_the_recall_outlasts_growth_and_removal():
    _, base, queries = dataset("clusters")
    index = nk.build_index(base[:500], method="ivf", recall=0.9)
    for start in range(500, COUNT, 500):
        index.add(base[start : start + 500])
    assert reached(index, base, queries) >= 0.89
    index.remove(np.arange(3500, COUNT))
    assert reached(index, base[:3500], queries) >= 0.89


def test_a_recall_out_of_reach_is_an_error():
    _, base, _ = dataset("clusters")
    index = nk.build_index(base, method="pq", code_bytes=2)
    with pytest.raises(nk.InputError, match="pass vectors="):
        index.tune(0.1)
    assert len(index.tune(0.1, vectors=base)) == COUNT
    with pytest.raises(nk.InputError, match=r"reaches a recall of 0\.\d+ .* not 0.9"):
        index.tune(0.9, vectors=base)


def test_a_recall_of_one_is_exact_search():
    _, base, queries = dataset("clusters")
    assert reached(nk.build_index(np.r_[base, base + 9], recall=1), base, queries) == 1


def test_options_for_one_call_leave_the_other_settings_as_tuned():
    _, base, queries = dataset("clusters")
    index = nk.build_index(base, method="ivfpq", recall=0.7)
    probes = index.searcher["probes"]
    for options in {"searcher": "auto"}, {"searcher": "lookup"}, {"probes": probes}:
        assert np.array_equal(index.search(queries, **options), index.search(queries))
    with pytest.raises(nk.InputError, match="wanted int"):
        index.search(queries, probes=float(probes))


@pytest.mark.parametrize("recall", [0, 1.1, 90, float("nan"), "0.9"])
def test_a_bad_recall_is_refused(recall):
    with pytest.raises(nk.InputError, match="recall is"):
        nk.build_index([[0.0]], recall=recall)


def test_a_subset_far_from_the_queries_keeps_most_of_the_recall(method):
    _, base, queries = dataset("clusters")
    allowed = np.argsort(base[:, :4].sum(axis=1))[: COUNT // 8]
    truth = nk.build_index(base).search(queries[:200], allowed=allowed).indices
    index = nk.build_index(base, method=method, recall=0.9)
    rows = index.search(queries[:200], allowed=allowed).indices
    assert np.mean((rows[:, :, None] == truth[:, None]).any(axis=2)) > 0.85


def test_an_index_with_a_recall_can_start_empty_and_be_emptied(method):
    base = dataset("clusters")[1][:300]
    index = nk.build_index(base[:0], method=method, recall=0.9)
    index.remove(index.add(base))
    assert index.search(base[0], 1).indices.tolist() == [[-1]]
    assert index.add(base[:1]) == index.search(base[0], 1).indices[0]


@pytest.mark.parametrize("method", ["graph", "ivf"])
def test_the_recall_holds_by_dot_product_on_vectors_of_unequal_length(method):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(COUNT + 1000, 12)) @ rng.normal(size=(12, 32))
    values *= np.exp(rng.normal(0, 0.5, (len(values), 1)))
    base, queries = np.split(values.astype(np.float32), [COUNT])
    index = nk.build_index(base, "dot", method=method, recall=0.9)
    assert reached(index, base, queries) >= 0.89


def test_a_crowd_of_blank_rows_does_not_flatter_the_recall():
    values = np.random.default_rng(0).normal(size=(COUNT + 1000, 16)).astype(np.float32) + 3
    base, queries = np.split(values, [COUNT])
    base[::2] = 0
    index = nk.build_index(base, method="ivf", recall=0.8)
    assert reached(index, base, queries) >= 0.79


def test_codes_are_learnt_again_only_if_added_rows_are_of_another_sort():
    _, base, queries = dataset("clusters")
    index = nk.build_index(base[:4000], method="ivfpq", recall=0.9)
    index.add(base[4000:5000])
    assert index._snapshot.trained_on == 4000
    index.add(base[5000:] + 10)
    whole = np.vstack([base[:5000], base[5000:] + 10])
    assert reached(index, whole, queries + 10) >= 0.8
