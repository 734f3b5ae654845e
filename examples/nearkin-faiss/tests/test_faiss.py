import numpy as np
import pytest

import nearkin as nk
from nearkin import testing

VECTORS, QUERIES = np.split(np.random.default_rng(0).normal(size=(6000, 16)).astype("f4"), [5000])


@pytest.mark.parametrize("kind", ["index_builders", "searchers"])
def test_it_passes_the_kit(kind):
    testing.check(kind, "faiss")


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_all_lists_give_the_exact_answer(metric):
    found = nk.build_index(VECTORS, metric, method="faiss").search(QUERIES[:50], probes=1000)
    truth = nk.build_index(VECTORS, metric).search(QUERIES[:50])
    np.testing.assert_array_equal(found.indices, truth.indices)
    np.testing.assert_allclose(found.distances, truth.distances, atol=1e-5)


def test_nearkin_tunes_it_to_a_recall():
    index = nk.build_index(VECTORS, method="faiss", lists=64, codes="SQ8", recall=0.9)
    truth = nk.build_index(VECTORS).search(QUERIES).indices
    recall = (index.search(QUERIES).indices[:, None] == truth[..., None]).any(axis=2).mean()
    assert recall >= 0.89
    assert index.searcher["probes"] < 40


def test_nearkin_adds_ids_removal_and_saving(tmp_path):
    index = nk.build_index(VECTORS, method="faiss", ids=np.arange(5000) * 10)
    added = index.add(QUERIES)
    index.remove([70])
    index.save(tmp_path / "index.nk")
    loaded = nk.load(tmp_path / "index.nk")
    assert loaded.structure.count == 6000
    assert loaded.search([VECTORS[3], QUERIES[5]], k=1).indices.tolist() == [[30], [added[5]]]
    assert 70 not in loaded.search(VECTORS[7]).indices


@pytest.mark.parametrize("codes", ["Falt", "PQ5", "Flat,RFlat"])
def test_unusable_codes_are_named(codes):
    with pytest.raises(nk.InputError, match=codes):
        nk.build_index(VECTORS, method="faiss", codes=codes)
