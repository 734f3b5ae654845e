import numpy as np
import pytest

import nearkin as nk
from nearkin import testing

VECTORS, QUERIES = np.split(np.random.default_rng(0).normal(size=(4300, 12)).astype("f4"), [4000])


def recall(index, **keywords):
    truth = nk.build_index(VECTORS, index.metric).search(QUERIES).indices
    found = index.search(QUERIES, **keywords).indices
    return (found[:, None] == truth[..., None]).any(axis=2).mean()


def test_it_passes_the_kit():
    testing.check("searchers", "voting")


@pytest.mark.parametrize("metric", ["l2", "l1", "cosine"])
def test_it_reads_the_built_in_forest(metric):
    index = nk.build_index(VECTORS, metric, method="kdforest")
    assert index.searcher["method"] == "best-bin-first"
    own = index.search(VECTORS[:100], k=1, searcher="voting", climb=0).indices
    assert own.ravel().tolist() == list(range(100))
    strict, lenient = (recall(index, searcher="voting", votes=votes) for votes in (8, 1))
    assert strict < lenient
    assert lenient > 0.8


def test_nearkin_tunes_it_and_saves_the_choice(tmp_path):
    forest = nk.build_index(VECTORS, method="kdforest")
    forest.tune(0.9, searcher="voting").save(tmp_path / "forest.nk")
    loaded = nk.load(tmp_path / "forest.nk")
    assert loaded.searcher["method"] == "voting"
    assert 0.89 <= recall(loaded) < 1


def test_it_declines_other_layouts():
    with pytest.raises(nk.InputError, match="it reads kdforest/1"):
        nk.build_index(VECTORS, method="kdtree").search(QUERIES, searcher="voting")
