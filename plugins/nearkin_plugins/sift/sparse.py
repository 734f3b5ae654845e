"""``sift``: the octaves, their tiles, and the choice of the strongest keypoints."""

import math
import threading
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.sift import Sift, _kernels, scale_space
from nearkin_plugins.sift.scale_space import ANGLE, DIMENSION, FIELDS, SCORE, SIGMA, Blur, X, Y

_SIGMAS = [1.6 * 2 ** (level / 3) for level in range(6)]
_CAMERA_BLUR = 0.25  # what the image is taken to have already
_BORDER = 5  # an octave's outer pixels, which hold no keypoint
_HALO = 40  # from a keypoint of the greatest sigma to the corner of its descriptor
_MOST_ANGLES = 4
_SMALL_OCTAVE = 20_000  # pixels
_SCRATCH_ROWS = 23  # as the kernel search_tile lays them out

#: Keypoints in the image's pixels, and their descriptors.
Found = tuple[Array, Array]
_NOTHING: Found = np.empty((0, FIELDS), np.float32), np.empty((0, DIMENSION), np.uint8)


class Source(NamedTuple):
    """An image of the pyramid, with the sigma that it has been blurred by, in its own pixels."""

    pixels: Array
    blur: float

    def blurs(self, extent: Box, zoom: int, sigmas: list[float]) -> list[Blur]:
        """Return how to reach ``sigmas`` at ``zoom`` times this resolution."""
        added = [math.sqrt((sigma / zoom) ** 2 - self.blur**2) for sigma in sigmas]
        return scale_space.blurs(self.pixels, extent, zoom, added)


class Octave(NamedTuple):
    """Six levels of blur at one resolution.

    Levels are enlarged from ``coarse``, of half that resolution. Where there is a ``fine`` source,
    of the full resolution, it gives the first level, which ``coarse`` cannot sharpen to. ``pixel``
    is the size of the octave's pixels in the image's.
    """

    fine: Source | None
    coarse: Source
    size: tuple[int, int]
    pixel: float

    def blurs(self, extent: Box) -> list[Blur]:
        """Return how to make each level over ``extent``."""
        sharp = self.fine.blurs(extent, 1, _SIGMAS[:1]) if self.fine else []
        return sharp + self.coarse.blurs(extent, 2, _SIGMAS[len(sharp) :])


class Pyramid:
    """An image's octaves, the finest first, down to the last with room for keypoints.

    Their sources hold nothing until :meth:`fill`, except for the image itself.
    """

    def __init__(self, image: Array, upsample: bool) -> None:
        source, pixel = Source(image, _CAMERA_BLUR), 1
        height, width = image.shape
        self.octaves: list[Octave] = []
        if upsample and min(width, height) > _BORDER:
            self.octaves.append(Octave(None, source, (2 * width - 1, 2 * height - 1), 0.5))
        self._halvings: list[tuple[Source, Source]] = []
        self._lock = threading.Lock()
        while min(width, height) > 3 * _BORDER:
            half = np.empty(((height + 1) // 2, (width + 1) // 2), np.int16)
            coarse = Source(half, _SIGMAS[0] / 2)
            self.octaves.append(Octave(source, coarse, (width, height), pixel))
            self._halvings.append((source, coarse))
            source, pixel, (height, width) = coarse, 2 * pixel, half.shape

    def fill(self, context: nk.Context) -> None:
        """Make each source from the one before, unless another thread has."""
        with self._lock:
            while self._halvings:
                fine, coarse = self._halvings[0]
                sigma = math.sqrt(_SIGMAS[0] ** 2 - fine.blur**2)
                scale_space.halve(fine.pixels, sigma, coarse.pixels, context)
                del self._halvings[0]


class Cap:
    """The best scores so far, by which tiles pass over keypoints that cannot make the cut.

    Attributes
    ----------
    floor
        It only rises, and never above the final cut, so the order of tiles changes nothing.
    """

    def __init__(self, count: int | None) -> None:
        self.floor = 0.0
        self._count = count
        self._best: Array = np.empty(0, np.float32)
        self._lock = threading.Lock()

    def note(self, scores: Array) -> None:
        """Take one tile's scores into account."""
        if self._count is None:
            return
        with self._lock:
            self._best = np.concatenate([self._best, scores])
            if len(self._best) >= self._count:
                self._best = np.partition(self._best, -self._count)[-self._count :]
                self.floor = float(self._best[0])


def _detect(octave: Octave, core: Box, extent: Box, options: Sift) -> tuple[Array, Array]:
    """Return a tile's planes, and its keypoints in their pixels."""
    recipes = octave.blurs(extent)
    rows = scale_space.scratch_rows(recipes, _SCRATCH_ROWS)
    planes = scale_space.empty_planes(extent, 3)
    width, height = octave.size
    searched = Box(
        max(core.left, _BORDER) - extent.left,
        max(core.top, _BORDER) - extent.top,
        min(core.right, width - _BORDER) - extent.left,
        min(core.bottom, height - _BORDER) - extent.top,
    )
    # Levels this smooth have far fewer extrema than one in sixteen pixels.
    keypoints = np.empty((core.width * core.height // 16, FIELDS), np.float32)
    limits = options.contrast_threshold, options.edge_threshold
    count = _kernels.detect(recipes, rows, planes, extent.width, searched, *limits, keypoints)
    return planes, keypoints[:count]


def _in_image(keypoints: Array, extent: Box, pixel: float) -> Array:
    """Return keypoints in the image's pixels, from those of a tile's planes."""
    placed = keypoints.copy()
    for column, start in ((X, extent.left), (Y, extent.top), (SIGMA, 0)):
        placed[:, column] = (keypoints[:, column] + start) * pixel
    return placed


def _search_tile(octave: Octave, core: Box, mask: Array | None, cap: Cap, options: Sift) -> Found:
    extent = core.grown(_HALO, octave.size[::-1])
    planes, keypoints = _detect(octave, core, extent, options)
    if cap.floor:
        keypoints = keypoints[keypoints[:, SCORE] >= cap.floor]
    if mask is not None:
        x, y = np.rint(_in_image(keypoints, extent, octave.pixel).T[: Y + 1]).astype(np.intp)
        keypoints = keypoints[mask[y, x]]
    if not options.upright:
        oriented = np.empty((_MOST_ANGLES * len(keypoints), FIELDS), np.float32)
        count = _kernels.orient(planes, extent.width, extent.height, keypoints, oriented)
        keypoints = oriented[:count]
    cap.note(keypoints[:, SCORE])
    descriptors = scale_space.describe(planes, extent, keypoints, options.root)
    return _in_image(keypoints, extent, octave.pixel), descriptors


def _search(
    pyramid: Pyramid, mask: Array | None, options: Sift, context: nk.Context
) -> list[Found]:
    """Return what each tile holds, the finest octave first."""
    cap = Cap(options.max_features)

    def search(tile: tuple[Octave, Box]) -> Found:
        octave, core = tile
        if octave.fine:
            pyramid.fill(context)
        return _search_tile(octave, core, mask, cap, options)

    tiles = [(each, core) for each in pyramid.octaves for core in scale_space.tiles(*each.size)]
    small = [tile for tile in tiles if math.prod(tile[0].size) < _SMALL_OCTAVE]
    large = [[tile] for tile in tiles[: len(tiles) - len(small)]]
    # Filling the pyramid and searching its small end mostly hold the GIL. So one thread does both
    # while the rest take the finest octave, which needs only the image.
    last, *first = context.map(
        lambda batch: list(map(search, batch)), [small, *large], "Extracting features"
    )
    return [found for batch in (*first, last) for found in batch]


def extract(problem: nk.ExtractionProblem, options: Sift, context: nk.Context) -> nk.Features:
    """Find and describe the extrema of an image's difference of Gaussians."""
    require_memory(4 * math.prod(problem.image_size), "SIFT")
    pyramid = Pyramid(scale_space.as_source(problem.grey()), options.upsample)
    found = _search(pyramid, problem.mask, options, context)
    keypoints, descriptors = map(np.concatenate, zip(_NOTHING, *found))
    if options.max_features is not None and len(keypoints) > options.max_features:
        kept = np.sort(np.argsort(-keypoints[:, SCORE], kind="stable")[: options.max_features])
        keypoints, descriptors = keypoints[kept], descriptors[kept]
    return nk.Features(
        keypoints[:, : Y + 1],
        descriptors,
        scales=keypoints[:, SIGMA],
        angles=keypoints[:, ANGLE],
        scores=keypoints[:, SCORE],
    )
