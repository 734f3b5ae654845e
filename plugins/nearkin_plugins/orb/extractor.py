"""Calls OpenCV, and puts its keypoints into the project's conventions."""

import numpy as np

import nearkin as nk
from nearkin.errors import import_extra
from nearkin.io.images import to_bytes
from nearkin_plugins.orb import Orb

_BYTES = 32
_BORDER = 31  # OpenCV finds nothing nearer to the edge, and fails on an image one pixel thin.


def extract(problem: nk.ExtractionProblem, options: Orb, context: nk.Context) -> nk.Features:
    """Find and describe ORB keypoints."""
    cv2 = import_extra("cv2", "opencv")
    keypoints, descriptors = (), None
    if min(problem.image_size) > 2 * _BORDER:
        orb = cv2.ORB_create(options.max_features, fastThreshold=options.threshold)
        mask = None if problem.mask is None else problem.mask * np.uint8(255)
        keypoints, descriptors = orb.detectAndCompute(to_bytes(problem.grey()), mask)
    if descriptors is None:
        descriptors = np.empty((0, _BYTES), np.uint8)
    features = nk.Features.from_opencv(keypoints, descriptors, "hamming")
    if problem.mask is None:
        return features
    # OpenCV tests the mask at each keypoint's own, coarser, resolution.
    x, y = np.rint(features.points).astype(np.intp).T
    return features.take(problem.mask[y, x])
