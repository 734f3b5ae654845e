import numpy as np
import pytest
import skimage.data

import nearkin as nk
from examples.bent_photo import bent, source_of


@pytest.fixture(scope="module")
def wall():
    """Bricks, which all look alike, and a bent copy that is turned on its side."""
    flat = np.dstack([skimage.data.brick()] * 3)
    return nk.extract_features(flat), nk.extract_features(np.rot90(bent(flat)))


def right(result):
    upright = np.column_stack([511 - result.points_b[:, 1], result.points_b[:, 0]])
    return np.hypot(*(source_of(upright, 512) - result.points_a).T) < 3


def test_it_matches_a_bent_wall_better_than_the_ratio_test_and_a_homography(wall):
    found = right(nk.match_images(*wall, "deformable", matcher="graph"))
    assert found.mean() > 0.9
    assert found.sum() > 1.5 * right(nk.match_descriptors(*wall)).sum()
    assert found.sum() > 2.5 * len(nk.match_images(*wall, "homography", matcher="graph"))


def test_unrelated_photos_do_not_match(wall, photos):
    result = nk.match_images(wall[0], photos / "coffee.png", "deformable", matcher="graph")
    assert result.matrix is None
    assert len(result.matches) < 20


def test_bare_descriptors_are_declined():
    with pytest.raises(nk.InputError, match="Features"):
        nk.match_descriptors(np.eye(3), np.eye(3), method="graph")
