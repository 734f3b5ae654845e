from pathlib import Path

import numpy as np
import pytest

import nearkin as nk
from nearkin import testing
from nearkin.dispatch import Selection
from nearkin.method import NoOptions
from nearkin.testing.neighbors import true_distances
from nearkin.testing.subject import Subject


def blobs(count, dimension, groups, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(20, 100, (groups, dimension))
    return centres[rng.integers(groups, size=count)] + rng.normal(0, 4, (count, dimension))


def squares(vectors, centroids):
    return (vectors**2).sum(1)[:, None] - 2 * vectors @ centroids.T + (centroids**2).sum(1)


def plain_lloyd(vectors, count, rounds=10):
    centroids = vectors[:count].copy()
    for _ in range(rounds):
        labels = squares(vectors, centroids).argmin(axis=1)
        for label in np.unique(labels):
            centroids[label] = vectors[labels == label].mean(axis=0)
    return centroids


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("dimension", [3, 70])
def test_its_error_is_no_worse_than_plain_lloyd(level, dtype, dimension):
    vectors = blobs(3000, dimension, 200).astype(dtype)
    wide = vectors.astype(float)
    ours = squares(wide, nk.kmeans(vectors, 40).centroids.astype(float)).min(axis=1).mean()
    assert ours < 1.01 * squares(wide, plain_lloyd(wide, 40)).min(axis=1).mean()


@pytest.mark.parametrize("metric", ["l2", "cosine", "hamming"])
def test_assigning_gives_the_nearest_and_no_cluster_is_empty(level, metric):
    vectors = blobs(600, 20, 30).astype(np.uint8)
    clustering = nk.kmeans(vectors, 25, metric=metric)
    labels = clustering.assign(vectors)
    wanted = true_distances(vectors, clustering.centroids, metric).argmin(axis=1)
    np.testing.assert_array_equal(labels, wanted)
    assert len(np.unique(labels)) == 25


def test_a_mapped_file_clusters_like_an_array_and_the_result_loads(tmp_path):
    vectors = blobs(20_000, 16, 9).astype(np.float32)
    np.save(tmp_path / "v.npy", vectors)
    nk.kmeans(np.load(tmp_path / "v.npy", "r"), 9, threads=2).save(tmp_path / "c")
    wanted = nk.kmeans(vectors, 9, threads=1).centroids
    np.testing.assert_array_equal(nk.load(tmp_path / "c").centroids, wanted)


def test_fewer_vectors_than_centroids_give_one_each():
    assert nk.kmeans([[1, 2], [3, 4]], 10**12).centroids.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e200])
@pytest.mark.parametrize("dimension", [3, 70])
def test_the_scale_of_float64_does_not_matter(scale, dimension):
    vectors = blobs(400, dimension, 50)
    here, there = (nk.kmeans(vectors * s, 50).centroids / s for s in (1, scale))
    assert squares(vectors, there).min(1).mean() < 1.3 * squares(vectors, here).min(1).mean()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"count": 0}, "count is 0"),
        ({"count": 2.5}, "count"),
        ({"count": 2, "metric": "l1"}, "not l1"),
        ({"count": 2, "iterations": 0}, "iterations"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(nk.InputError, match=message):
        nk.kmeans(blobs(9, 2, 2), **keywords)


def sound(problem, seed=0):
    return nk.kmeans(problem.vectors, max(problem.count, 1), metric=problem.metric, seed=seed)


def first_rows(problem):
    return nk.Clustering(problem.vectors[: problem.count], problem.metric)


def one_row(problem):
    return nk.Clustering(problem.vectors[[0] * problem.count], problem.metric)


def in_float32(problem):
    return sound(problem.replace(vectors=problem.vectors.astype(np.float32)))


@pytest.mark.parametrize(
    ("name", "cluster", "advice"),
    [
        ("finds_groups", first_rows, "its error is"),
        ("finds_groups", lambda p: sound(p.replace(count=2)), "centroids; wanted"),
        ("behaves", lambda p: sound(p, np.random.default_rng().integers(2**60)), "context.seed"),
        ("few_vectors", one_row, "must have its own"),
        ("identical_vectors", one_row, "repair empty clusters"),
        ("far_from_the_origin", in_float32, "centre in float64"),
    ],
)
def test_a_usual_mistake_fails_its_check(name, cluster, advice):
    method = nk.Method("mine", lambda problem, options, context: cluster(problem))
    with pytest.raises(testing.ConformanceError, match=advice):
        testing.checks("clusterers")[name](Subject(Selection("clusterers", method, NoOptions())))


def test_a_file_from_the_first_version_opens():
    clustering = nk.load(Path(__file__).parents[2] / "fixtures" / "clustering.nk")
    assert clustering.centroids[clustering.assign([[1, 1], [8, 8]])].tolist() == [[0, 1], [9, 9]]
