import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nearkin as nk

POINTS = np.random.default_rng(0).uniform(0, 600, (100, 2))


def test_the_pose_is_found_between_unlike_cameras():
    cameras = np.array(
        [[[700, 5, 400], [0, 650, 300], [0, 0, 1]], [[1200, 0, 300], [0, 1200, 200], [0, 0, 1]]]
    )
    scene = np.random.default_rng(0).uniform((-2, -2, 4), (2, 2, 9), (80, 3))
    rotation, travel = Rotation.from_rotvec([0.1, -0.2, 0.05]).as_matrix(), np.array([0.6, 0, 0.8])
    a, b = scene @ cameras[0].T, (scene @ rotation.T + travel) @ cameras[1].T
    found = nk.verify(a[:, :2] / a[:, 2:], b[:, :2] / b[:, 2:], "Essential", cameras=cameras)
    assert found.inliers.all()
    np.testing.assert_allclose(found.rotation, rotation, atol=1e-5)
    np.testing.assert_allclose(found.translation, travel, atol=1e-5)


@pytest.mark.parametrize("count", [6, 10, 30_000])
def test_few_or_many_clean_points_give_their_homography(count):
    a = np.random.default_rng(1).uniform(0, 600, (count, 1, 2))
    found = nk.verify(a, 2 * a + 5, "homography")
    np.testing.assert_allclose(found.matrix, [[2, 0, 5], [0, 2, 5], [0, 0, 1]], atol=1e-5)


@pytest.mark.parametrize("model", ["homography", "fundamental"])
def test_a_view_matches_itself_and_its_shift(model):
    for shift in (0, 13):
        assert nk.verify(POINTS, POINTS + shift, model).inliers.all()


def test_a_model_is_found_among_85_percent_of_wrong_matches():
    a, b = np.random.default_rng(2).uniform(0, 800, (2, 400, 2))
    b[:60] = a[:60] * 0.9 + 20
    inliers = nk.verify(a, b, "homography").inliers
    assert inliers[:60].all()
    assert inliers[60:].sum() < 3


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(8, 150), st.sampled_from(["homography", "fundamental"]))
def test_crowded_random_matches_give_no_model(seed, count, model):
    rng = np.random.default_rng(seed)
    spots = rng.uniform(0, 600, (2, 4, 2))
    a, b = (side[rng.integers(4, size=count)] + rng.normal(0, 15, (count, 2)) for side in spots)
    assert nk.verify(np.repeat(a, 2, 0), np.repeat(b, 2, 0), model, iterations=2000).matrix is None


@pytest.mark.parametrize("model", ["homography", "fundamental"])
@pytest.mark.parametrize("points", [POINTS[:, :1] * (1, 2), POINTS * 1e300, POINTS * 1e-300])
def test_a_line_or_absurd_points_give_no_model(model, points):
    assert nk.verify(points, points, model, iterations=500).matrix is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "essential"}, "needs cameras="),
        ({"model": "essential", "cameras": np.ones((3, 3))}, "fx"),
        ({"model": "homograpy"}, "homography"),
        ({"points_b": POINTS[:5]}, r"shape \(5, 2\); wanted \(100, 2\)"),
        ({"threshold": -1}, "threshold"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(nk.InputError, match=message):
        nk.verify(**{"points_a": POINTS, "points_b": POINTS, **arguments})
