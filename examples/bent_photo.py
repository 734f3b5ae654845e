"""Matches a photo with a rippled copy of it, which no single homography fits.

python bent_photo.py photo.png matches.jpg
"""

import sys

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

import nearkin as nk


def source_of(points, width):
    """Return where in the flat photo each point of the bent one comes from."""
    x, y = np.moveaxis(points, -1, 0) / width
    across = x + 0.035 * np.sin(9 * y + 2 * x) + 0.025 * np.sin(11 * x)
    return np.stack([across, y + 0.045 * np.sin(10 * x)], axis=-1) * width


def bent(photo):
    """Return an RGB photo as it would look on a waving flag."""
    height, width = photo.shape[:2]
    x, y = np.moveaxis(source_of(np.dstack(np.mgrid[:height, :width][::-1]), width), -1, 0)
    return np.dstack([map_coordinates(photo[..., c], (y, x), order=1) for c in range(3)])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    flat = np.asarray(Image.open(sys.argv[1]).convert("RGB"))
    for matcher, model in (
        ("ratio", "homography"),
        ("ratio", "deformable"),
        ("graph", "deformable"),
    ):
        result = nk.match_images(flat, bent(flat), model, matcher=matcher)
        errors = np.hypot(*(source_of(result.points_b, flat.shape[1]) - result.points_a).T)
        print(f"{matcher}, {model}: {len(result)} matches, {np.sum(errors < 3)} within 3 px")
    result.draw().save(sys.argv[2])
