import numpy as np
import pytest
from scipy.stats import special_ortho_group

import nearkin as nk

MODELS = ["rigid", "similarity", "affine"]


def matches(model, dimension, wrong=0.6, count=200):
    rng = np.random.default_rng(0)
    stretch = {"rigid": 1, "similarity": 1.7, "affine": [1.5, 0.7, 1][:dimension]}[model]
    linear = special_ortho_group.rvs(dimension, random_state=1) * stretch
    a = rng.uniform(0, 500, (count, dimension))
    b = a @ linear.T + 40 + rng.normal(0, 0.3, a.shape)
    true = np.arange(count) >= wrong * count
    b[~true] = rng.permutation(b)[~true] + 30
    return a, b, linear, true


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("model", MODELS)
def test_the_map_is_found_among_wrong_matches(model, dimension):
    a, b, linear, true = matches(model, dimension)
    result = nk.verify(a, b, model)
    np.testing.assert_allclose(result.matrix[:-1, :-1], linear, atol=2e-3)
    np.testing.assert_allclose(result.translation, 40, atol=0.5)
    np.testing.assert_array_equal(result.inliers, true)
    if model != "affine":
        np.testing.assert_allclose(result.rotation, linear / np.linalg.norm(linear[0]), atol=2e-3)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("model", MODELS)
def test_a_mirror_image_never_gives_a_reflection(model, dimension):
    a, b, _, _ = matches(model, dimension, wrong=0)
    b[:, 0] *= -1
    result = nk.verify(a, b, model, iterations=1000)
    assert len(result) < 50
    assert result.matrix is None or np.linalg.det(result.matrix) > 0


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1, 5.4e6)])
@pytest.mark.parametrize("dimension", [2, 3])
def test_small_units_and_far_origins_change_nothing(unit, offset, dimension):
    a, b, _, true = matches("affine", dimension)
    result = nk.verify(a * unit + offset, b * unit + offset, "affine")
    np.testing.assert_array_equal(result.inliers, true)


def test_a_line_fixes_only_a_turn_in_the_plane():
    line = np.outer(np.arange(30), (10, 20, 30))
    assert len(nk.verify(line[:, :2], line[:, :2] + 5, "rigid")) == 30
    assert nk.verify(line[:, :2], line[:, :2] + 5, "affine", iterations=500).matrix is None
    assert nk.verify(line, line + 5, "rigid").matrix is None


def test_a_few_exact_matches_are_enough():
    a = np.array([[0, 0], [100, 0], [0, 80], [120, 90], [50, 30]])
    assert all(len(nk.verify(a, a + 7, model)) == 5 for model in MODELS)


def test_a_bent_sheet_keeps_its_true_matches():
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 600, (500, 2))
    b = a + 25 * np.sin(a[:, ::-1] / 70)
    b[:150] = rng.uniform(0, 600, (150, 2))
    inliers = nk.verify(a, b, "deformable").inliers
    assert inliers[150:].mean() > 0.9
    assert inliers[:150].mean() < 0.03
    assert len(nk.verify(a, b, "affine", iterations=1000)) < 100


def least_squares(model, a, b):
    """Return the best linear part, by Umeyama's formulas."""
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    if model == "affine":
        return np.linalg.lstsq(a, b)[0].T
    left, values, right = np.linalg.svd(b.T @ a)
    signs = np.append(np.ones(len(values) - 1), np.sign(np.linalg.det(left @ right)))
    return left * signs @ right * (1 if model == "rigid" else values @ signs / (a * a).sum())


@pytest.mark.parametrize("count", [21, 1003])
@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("model", MODELS)
def test_the_map_is_the_least_squares_one_for_its_inliers(model, dimension, count, level):
    a, b, _, true = matches(model, dimension, 0.3, count)
    result = nk.verify(a, b, model, threshold=3)
    np.testing.assert_array_equal(result.inliers, true)
    linear = least_squares(model, a[true], b[true])
    np.testing.assert_allclose(result.matrix[:-1, :-1], linear, atol=1e-9)
    np.testing.assert_allclose(result.translation, (b - a @ linear.T)[true].mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 0), (1, 0.003, 0.003)])
@pytest.mark.parametrize("turn", [(1, 1, 1), (1, -1, -1), (-1, -1, 1)])
def test_half_turns_of_flat_and_thin_clouds_are_found(shape, turn):
    a = np.random.default_rng(0).uniform(-1e4, 1e4, (50, 3)) * shape
    result = nk.verify(a, a * turn, "rigid", threshold=0.01)
    np.testing.assert_allclose(result.rotation, np.diag(turn), atol=1e-8)


@pytest.mark.parametrize("model", [*MODELS, "deformable"])
def test_extreme_coordinates_fit_or_are_refused(model):
    a = np.random.default_rng(0).random((40, 2))
    assert len(nk.verify(a * 1e99, a * 1e99, model, threshold=1e95)) > 30
    with pytest.raises(nk.InputError, match="scale the points down"):
        nk.verify(a, a * 1e200, model)
