import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin as nk

POINTS, BLOBS = make_blobs(200, 6, centers=3, random_state=0)


@parametrize_with_checks([nk.NeighborsTransformer()])
def test_it_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_equals_scikit_learns(metric, mode):
    ours, theirs = (
        kind(n_neighbors=7, mode=mode, metric=metric).fit_transform(POINTS)
        for kind in (nk.NeighborsTransformer, KNeighborsTransformer)
    )
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-6)


def test_it_feeds_dbscan():
    steps = nk.NeighborsTransformer(radius=2.0), DBSCAN(2.0, metric="precomputed")
    labels = make_pipeline(*steps).fit_predict(POINTS)
    np.testing.assert_array_equal(labels, DBSCAN(2.0).fit_predict(POINTS))
    assert labels.max() >= 2


def test_it_feeds_tsne():
    tsne = TSNE(perplexity=8, metric="precomputed", init="random", max_iter=300, random_state=0)
    embedded = make_pipeline(nk.NeighborsTransformer(26), tsne).fit_transform(POINTS)
    assert KNeighborsClassifier().fit(embedded, BLOBS).score(embedded, BLOBS) > 0.95


def test_metrics_are_named_in_any_case():
    assert nk.NeighborsTransformer(metric="Euclidean").fit([[0], [1]]).index_.metric == "l2"
    with pytest.raises(nk.InputError, match="negative distances"):
        nk.NeighborsTransformer(metric="Dot").fit([[0], [1]])
