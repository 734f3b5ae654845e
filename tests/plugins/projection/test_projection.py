import pickle
from pathlib import Path

import numpy as np
import pytest

import nearkin as nk


def cloud(count=500, columns=37, seed=0):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(columns, min(columns, 40))))[0].T
    return rng.normal(size=(count, len(axes))) * 30 * 0.7 ** np.arange(len(axes)) @ axes + 100


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float16", "float32", "float64"])
@pytest.mark.parametrize("normalise", [False, True])
def test_applying_is_the_stated_product(level, dtype, normalise):
    vectors = cloud(101).clip(0, 127).astype(dtype)
    projection = nk.fit_projection(vectors, 35, axes="random", normalise=normalise)
    plain = vectors.astype(float)
    if normalise:
        plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    wanted = (plain - plain.mean(axis=0)) @ projection.matrix
    image = projection.apply(vectors)
    np.testing.assert_allclose(image, wanted, atol=1e-5 * np.abs(wanted).max())
    np.testing.assert_allclose(projection.matrix.T @ projection.matrix, np.eye(35), atol=1e-5)
    np.testing.assert_array_equal(projection.apply(vectors[50]), image[50:51])


@pytest.mark.parametrize("columns", [37, 1100])
def test_pca_finds_the_singular_vectors(columns):
    vectors = cloud(120, columns)
    wanted = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[2][:5]
    found = nk.fit_projection(vectors, 5).matrix
    np.testing.assert_allclose(np.abs(wanted @ found), np.eye(5), atol=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e10), (1e100, 0), (1e-100, 0)])
def test_whitening_gives_unit_covariance_at_any_scale(scale, offset):
    vectors = cloud() * scale + offset
    image = nk.fit_projection(vectors, 6, whiten=True).apply(vectors)
    np.testing.assert_allclose(np.cov(image.T, bias=True), np.eye(6), atol=1e-3)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_axes_without_variance_whiten_to_zero(count):
    image = nk.fit_projection(cloud(count), 8, whiten=True).apply(cloud(9, seed=1))
    assert np.count_nonzero(image.any(axis=0)) == max(count - 1, 0)


def test_uncentred_axes_keep_dot_products():
    vectors = cloud(20, 6)
    image = nk.fit_projection(vectors, 99, centred=False).apply(vectors)
    np.testing.assert_allclose(image @ image.T, vectors @ vectors.T, rtol=1e-5)


def test_it_survives_saving_pickling_and_threads(tmp_path):
    vectors = cloud(9000)
    projection = nk.fit_projection(vectors, 4, whiten=True, threads=1)
    projection.save(tmp_path / "map")
    others = nk.load(tmp_path / "map"), pickle.loads(pickle.dumps(projection))
    for other in (*others, nk.fit_projection(vectors, 4, whiten=True, threads=3)):
        np.testing.assert_array_equal(other.apply(vectors), projection.apply(vectors, threads=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nk.fit_projection(cloud(), 0), "dimension is 0"),
        (lambda: nk.fit_projection(cloud(), 2, axes="pac"), "axes"),
        (lambda: nk.fit_projection([[np.nan, 1]], 1), "row 0"),
        (lambda: nk.fit_projection(cloud(), 2).apply(cloud(columns=5)), "shape"),
        (lambda: nk.fit_projection(cloud(), 2).apply(cloud() * 1e60), "too large"),
        (lambda: nk.Projection(np.zeros(3), np.zeros((4, 2))), "shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(nk.InputError, match=message):
        call()


def test_a_file_from_the_first_version_opens():
    projection = nk.load(Path(__file__).parents[2] / "fixtures" / "projection.nk")
    np.testing.assert_allclose(projection.apply([[0, 0], [9, 12]]), [[-1], [2]], rtol=1e-6)
