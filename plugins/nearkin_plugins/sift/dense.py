"""``dense_sift``: upright descriptors at the points of a regular grid."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.sift import DenseSift, _kernels, scale_space
from nearkin_plugins.sift.scale_space import DIMENSION, FIELDS, SIGMA, X, Y

_SIGMAS_IN_PATCH = 12
_BLUR_IN_SIGMAS = 0.5  # less than a keypoint's, since fine texture tells scenes apart
_AT_ONCE = 1 << 16  # descriptors between two looks for Ctrl-C


def _centres(size: int, options: DenseSift) -> Array:
    """Return the centres of the patches that fit along one axis, the first at its start."""
    starts = np.arange(0, size - options.patch_size + 1, options.step)
    return starts + (options.patch_size - 1) / 2


def extract(problem: nk.ExtractionProblem, options: DenseSift, context: nk.Context) -> nk.Features:
    """Describe every patch of the grid, row by row."""
    width, height = problem.image_size
    xs, ys = _centres(width, options), _centres(height, options)
    require_memory(len(xs) * len(ys) * (2 * DIMENSION + 32), "dense SIFT")
    source = scale_space.as_source(problem.grey())
    sigma = options.patch_size / _SIGMAS_IN_PATCH
    descriptors = np.empty((len(ys), len(xs), DIMENSION), np.uint8)

    def describe_tile(core: Box) -> None:
        columns = slice(*np.searchsorted(xs, (core.left, core.right)))
        rows = slice(*np.searchsorted(ys, (core.top, core.bottom)))
        out = descriptors[rows, columns]
        if not out.size:
            return
        extent = core.grown(int(7 * sigma) + 2, (height, width))
        recipes = scale_space.blurs(source, extent, 1, [_BLUR_IN_SIGMAS * sigma])
        plane = scale_space.empty_planes(extent, 1)
        _kernels.smooth(recipes[0], scale_space.scratch_rows(recipes), plane)
        keypoints = np.zeros((*out.shape[:2], FIELDS), np.float32)
        keypoints[..., X] = xs[columns] - extent.left
        keypoints[..., Y] = ys[rows, None] - extent.top
        keypoints[..., SIGMA] = sigma
        step = _AT_ONCE // out.shape[1]
        for start in range(0, len(out), step):
            context.check()
            band = keypoints[start : start + step].reshape(-1, FIELDS)
            described = scale_space.describe(plane, extent, band, options.root)
            out[start : start + step] = described.reshape(-1, *out.shape[1:])

    if descriptors.size:
        context.map(describe_tile, scale_space.tiles(width, height))
    points = np.empty((len(ys), len(xs), 2), np.float32)
    points[..., X], points[..., Y] = xs, ys[:, None]
    features = nk.Features(
        points.reshape(-1, 2),
        descriptors.reshape(-1, DIMENSION),
        scales=np.full(len(ys) * len(xs), sigma, np.float32),
    )
    if problem.mask is None:
        return features
    x, y = np.rint(features.points).astype(np.intp).T
    return features.take(problem.mask[y, x])
