"""The stereo energies of the Middlebury MRF benchmark (Szeliski et al., ECCV 2006)."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.io.images import as_image


class Scene(NamedTuple):
    labels: int
    data_power: int
    data_cap: int
    smoothness: nk.Truncated
    flat_weight: int
    flat_below: int


SCENES = {
    "tsukuba": Scene(16, 1, 765, nk.Truncated(20, 2, 1), 2, 8),
    "venus": Scene(20, 2, 256, nk.Truncated(50, 7, 2), 1, 0),
    "teddy": Scene(60, 1, 48, nk.Truncated(10, 1, 1), 3, 10),
}


def _span(image):
    """The least and greatest value within half a pixel, along the row."""
    padded = np.pad(image, ((0, 0), (1, 1), (0, 0)), "edge")
    halfway = np.stack([image, (image + padded[:, :-2]) // 2, (image + padded[:, 2:]) // 2])
    return halfway.min(axis=0), halfway.max(axis=0)


def arrays(folder: Path, name: str):
    """Return the int32 unary costs, from Birchfield and Tomasi's difference, and edge weights."""
    scene = SCENES[name]
    left, right = (
        as_image(folder / f"{name}-im{side}.png")[..., :3].astype(np.int16) for side in "LR"
    )
    (left_low, left_high), (right_low, right_high) = _span(left), _span(right)
    height, width = left.shape[:2]
    unary = np.full((height, width, scene.labels), scene.data_cap, np.int32)
    for d in range(scene.labels):
        here, there = np.s_[:, d:], np.s_[:, : width - d]
        one = np.maximum(left[here] - right_high[there], right_low[there] - left[here])
        other = np.maximum(right[there] - left_high[here], left_low[here] - right[there])
        difference = np.minimum(one, other).clip(0).astype(np.int32) ** scene.data_power
        unary[:, d:, d] = difference.sum(axis=2).clip(max=scene.data_cap)
    steps = (np.sqrt((np.diff(left, axis=axis) ** 2.0).mean(axis=2)) for axis in (1, 0))
    across, down = (
        np.where(s < scene.flat_below, scene.flat_weight, 1).astype(np.int32) for s in steps
    )
    return unary, across, down


def model(name: str, unary, across, down) -> nk.MRF:
    return nk.MRF.grid(unary, SCENES[name].smoothness, horizontal=across, vertical=down)
