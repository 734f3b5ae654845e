import subprocess
import sys

import cv2
import numpy as np
import pytest

import nearkin as nk


@pytest.fixture(scope="module")
def grey(photos):
    return cv2.imread(str(photos / "camera.png"), cv2.IMREAD_GRAYSCALE)


def fields(keypoints):
    return np.array([(*k.pt, k.size, k.angle, k.response) for k in keypoints])


@pytest.mark.parametrize(("detector", "metric"), [(cv2.SIFT, "l2"), (cv2.ORB, "hamming")])
def test_opencv_features_come_back_as_they_were(grey, detector, metric):
    keypoints, descriptors = detector.create().detectAndCompute(grey, None)
    features = nk.Features.from_opencv(keypoints, descriptors)
    again, values = features.to_opencv()
    assert features.metric == metric
    np.testing.assert_allclose(fields(again), fields(keypoints), atol=1e-3)
    np.testing.assert_array_equal(values, descriptors, strict=True)


def test_scales_and_angles_mean_the_same_as_in_opencv(grey):
    ours = nk.extract_features(grey)
    theirs = nk.Features.from_opencv(*cv2.SIFT.create().detectAndCompute(grey, None))
    gaps, rows = nk.build_index(ours.points).search(theirs.points - 0.25, 1)
    near = gaps[:, 0] < 0.3
    ours, theirs = ours.take(rows[near, 0]), theirs.take(near)
    assert len(ours) > 200
    assert np.median(ours.scales / theirs.scales) == pytest.approx(1, abs=0.05)
    assert np.median(np.cos(ours.angles - theirs.angles)) > 0.98


def test_opencv_matches_our_features_as_we_do(grey):
    a, b = nk.extract_features(grey), nk.extract_features(np.rot90(grey))
    found = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True).match(a.to_opencv()[1], b.to_opencv()[1])
    pairs = {(match.queryIdx, match.trainIdx) for match in found}
    ours = nk.match_descriptors(a, b).pairs.tolist()
    assert len(ours) > 200
    assert pairs >= set(map(tuple, ours))


@pytest.mark.parametrize("detector", [cv2.SIFT, cv2.ORB])
def test_a_blank_image_matches_nothing(grey, detector):
    detect = detector.create().detectAndCompute
    blank, full = (nk.Features.from_opencv(*detect(image, None)) for image in (0 * grey, grey))
    assert blank.to_opencv()[0] == []
    for pair in (blank, full), (full, blank), (blank, blank):
        assert nk.match_images(*pair).matrix is None


def test_keypoints_without_angles_stay_so():
    keypoints, descriptors = nk.Features([[1, 2]], [[0.5]]).to_opencv()
    assert keypoints[0].angle == -1
    assert nk.Features.from_opencv(keypoints, descriptors).angles is None


def test_mismatched_input_is_named():
    with pytest.raises(nk.InputError, match="KeyPoint"):
        nk.Features.from_opencv(np.zeros((3, 2)), np.zeros((3, 8)))
    with pytest.raises(nk.InputError, match="descriptors is None"):
        nk.Features.from_opencv([cv2.KeyPoint(1, 2, 3)], None)
    with pytest.raises(nk.InputError, match=r"wanted \(2, 2\)"):
        nk.Features.from_opencv([cv2.KeyPoint(1, 2, 3)], np.zeros((2, 8)))


def test_opencv_is_not_imported_until_needed():
    code = "import sys, nearkin; nearkin.Features.from_opencv([], None); exit('cv2' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
