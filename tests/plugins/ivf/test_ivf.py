from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from nearkin import testing
from nearkin.testing.neighbors import true_distances

FORMS = [(d, m) for d in ("uint8", "float32") for m in ("l2", "cosine", "dot", "l1")]
FORMS += [("uint8", "hamming"), ("int8", "l2"), ("float16", "cosine"), ("float64", "l2")]
PIPELINES = Path(__file__).parents[3] / "examples" / "pipelines"


def smooth(count, dimension=32, dtype="float32", seed=0):
    """Points near a subspace of six dimensions, as real descriptors are."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 6)) @ rng.normal(0, 7, (6, dimension))
    return (points + rng.normal(60, 2, points.shape)).clip(0, 127).astype(dtype)


def recall(found, wanted):
    return np.mean(found.distances <= wanted.distances[:, -1:])


@pytest.mark.parametrize(("dtype", "metric"), FORMS)
def test_probing_every_list_is_exact(level, dtype, metric):
    queries, base = np.split(smooth(1240, 21, dtype), [40])
    found = nk.build_index(base, metric, method="ivf").search(queries, 7, probes=10**12)
    truth = true_distances(queries, base, metric)
    np.testing.assert_allclose(found.distances, np.sort(truth)[:, :7], rtol=1e-6)
    np.testing.assert_array_equal(found.indices, np.argsort(truth, kind="stable")[:, :7])


def test_a_query_scans_just_its_nearest_few_lists(level):
    queries, base = np.split(smooth(3100), [100])
    index = nk.build_index(base, method="ivf", lists=30)
    arrays = index.structure.arrays
    labels = np.repeat(np.arange(30), np.diff(arrays["starts"]))[np.argsort(arrays["rows"])]
    ranks = true_distances(queries, arrays["centroids"], "l2").argsort().argsort()[:, labels]
    found = index.search(queries, 20, probes=2).indices
    lists = np.take_along_axis(ranks, found, 1).max(axis=1, keepdims=True) + 1
    wanted = np.where(ranks < lists, true_distances(queries, base, "l2"), np.inf).argsort()[:, :20]
    assert (found == wanted).all(axis=1).mean() > 0.95  # Byte codes may swap two lists that tie.
    assert set(lists.ravel()) >= {1, 2, 3}
    assert np.mean(lists <= 4) > 0.95


@given(
    st.integers(0, 99),
    st.integers(1, 600),
    st.integers(1, 90),
    st.integers(1, 80),
    st.floats(0.1, 1),
)
def test_k_allowed_rows_are_found_however_few_the_probes(seed, count, lists, k, share):
    base = smooth(count, 14, "uint8", seed)
    allowed = np.flatnonzero(base[:, 0] <= np.quantile(base[:, 0], share))
    index = nk.build_index(base, method="ivf", lists=lists)
    rows = index.search(base[:9], k, allowed=allowed, probes=1).indices
    assert np.all((rows >= 0).sum(axis=1) == min(k, len(allowed)))
    assert np.isin(rows[rows >= 0], allowed).all()


@pytest.mark.parametrize(("dtype", "metric"), [("uint8", "l2"), ("float32", "cosine")])
def test_a_recall_chooses_it_and_holds_also_on_a_subset(dtype, metric):
    queries, base = np.split(smooth(20_500, dtype=dtype), [500])
    index, exact = nk.build_index(base, metric, recall=0.9), nk.build_index(base, metric)
    assert index.method == "ivf"
    assert index.searcher["probes"] < 30
    for allowed in None, np.arange(0, 20_000, 9), np.flatnonzero(base[:, 0] > 70):
        answers = (each.search(queries, allowed=allowed) for each in (index, exact))
        assert recall(*answers) > 0.89


@pytest.mark.parametrize("axes", [None, 8])
def test_batch_size_and_threads_change_nothing(level, axes):
    queries, base = np.split(smooth(9000), [6000])
    index = nk.build_index(base, method="ivf", axes=axes)
    singles = [index.search(query, probes=2) for query in queries[:20]]
    for threads in (1, 3):
        for column, parts in zip(index.search(queries, probes=2, threads=threads), zip(*singles)):
            np.testing.assert_array_equal(column[:20], np.concatenate(parts))


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot", "l1"])
def test_axes_shortlist_and_report_true_distances(level, metric):
    queries, base = np.split(smooth(2050, 100), [50])
    index = nk.build_index(base, metric, method="ivf", axes=8).tune(0.95, queries=queries)
    found = index.search(queries)
    assert index.searcher["probes"] < 40
    truth = true_distances(queries, base, metric)
    np.testing.assert_allclose(found.distances, np.take_along_axis(truth, found.indices, 1), 1e-6)
    assert recall(found, nk.build_index(base, metric).search(queries)) > 0.94


def test_axes_pass_the_kit():
    testing.check("index_builders", {"method": "ivf", "axes": 16})


def test_added_rows_join_the_lists():
    base = smooth(3000)
    index = nk.build_index(base[:2000], method="ivf")
    index.add(base[2000:])
    assert index.structure.count == 3000
    np.testing.assert_array_equal(index.search(base, 1).indices[:, 0], np.arange(3000))


@pytest.mark.parametrize("outlier", [1e4, 1e15])
def test_an_outlier_spoils_neither_codes_nor_lists(outlier):
    queries, base = np.split(smooth(3300), [300])
    base[:40] *= outlier
    found = nk.build_index(base, method="ivf").search(queries, probes=20)
    assert recall(found, nk.build_index(base).search(queries)) > 0.95


def test_identical_rows_go_to_the_lowest():
    base = np.tile(smooth(2), (1500, 1))
    rows = nk.build_index(base, method="ivf").search(base[:200], 3).indices
    assert rows.tolist() == [[0, 2, 4], [1, 3, 5]] * 100


@pytest.mark.parametrize("metric", ["l2", "dot"])
def test_a_query_too_far_to_measure_is_refused(metric):
    index = nk.build_index(smooth(500), metric, method="ivf")
    with pytest.raises(nk.InputError, match="scale the vectors"):
        index.search(np.full((9, 32), 1.7e308))


def test_the_example_pipeline_projects_and_clusters(tmp_path, cli):
    np.save(tmp_path / "v.npy", smooth(2000))
    status, _, error = cli(
        "run", PIPELINES / "cluster.toml", f"file={tmp_path / 'v.npy'}", "--out", tmp_path
    )
    assert status == 0, error
    short = nk.load(tmp_path / "projection.nk").apply(smooth(2000))
    labels = nk.load(tmp_path / "clustering.nk").assign(short)
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), labels)
    assert len(np.unique(labels)) == 64
