"""Rectified pairs with their true disparities, and OpenCV's SGBM as the peer on them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearkin.io.images import as_image


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    labels: int
    truth: np.ndarray
    known: np.ndarray
    visible: np.ndarray

    def bad(self, disparity, where=None) -> float:
        """Return the percentage of pixels that are off by over 1: by default, of the visible."""
        return 100 * np.mean(
            abs(disparity - self.truth)[self.visible if where is None else where] > 1
        )


def _colour(path):
    return np.ascontiguousarray(as_image(path)[..., :3])


def _grey(path):
    return np.atleast_3d(as_image(path))[..., 0]


def _visible(truth, known):
    """A pixel is seen from the right unless one further right lands left of it."""
    landing = np.where(known, np.arange(truth.shape[1]) - truth, np.inf)
    leftmost = np.minimum.accumulate(landing[:, ::-1], axis=1)[:, ::-1]
    return known & (landing >= 0) & (landing <= leftmost + 0.5)


def pair(data: Path, name: str) -> Pair:
    """Return tsukuba, teddy, venus or motorcycle."""
    if name in ("tsukuba", "teddy"):
        folder, (scale, labels) = data / "stereo" / name, (16, 16) if name == "tsukuba" else (4, 64)
        views = _colour(folder / "imL.png"), _colour(folder / "imR.png")
        masks = (_grey(folder / f"{mask}.png") == 255 for mask in ("all", "nonocc"))
        return Pair(*views, labels, _grey(folder / "groundtruth.png") / scale, *masks)
    if name == "venus":
        left, right = (_colour(data / "middlebury_mrf" / f"venus-im{side}.png") for side in "LR")
        truth, labels = _grey(data / "middlebury_mrf" / "venus-truedispL.png") / 8, 32
    else:
        import skimage.data

        (left, right, truth), labels = skimage.data.stereo_motorcycle(), 64
    known = np.isfinite(truth)
    truth = np.where(known, truth, 0)
    return Pair(left, right, labels, truth, known, _visible(truth, known))


def sgbm(pair: Pair, mode: int, block: int = 3, small: int = 8, large: int = 32):
    """Return a call of SGBM, on views padded so that it also answers along the left border."""
    import cv2

    left, right = (np.pad(view, ((0, 0), (pair.labels, 0), (0, 0)), "edge") for view in pair[:2])
    area = 3 * block**2
    matcher = cv2.StereoSGBM_create(
        0, pair.labels, block, small * area, large * area, 1, 15, 5, 100, 2, mode
    )
    return lambda: matcher.compute(left, right)[:, pair.labels :]


def filled(sixteenths):
    """Return SGBM's output in pixels, with each gap given the farther of its two neighbours."""
    columns = np.arange(sixteenths.shape[1])
    sides = []
    for step in (1, -1):
        rows = np.where(sixteenths < 0, np.inf, sixteenths / 16)[:, ::step]
        latest = np.maximum.accumulate(np.where(rows < np.inf, columns, 0), axis=1)
        sides.append(np.take_along_axis(rows, latest, axis=1)[:, ::step])
    return np.minimum(*sides)
