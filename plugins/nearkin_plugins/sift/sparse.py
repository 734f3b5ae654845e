"""``sift``: the octaves, their tiles, and the choice of the strongest keypoints."""

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.sift import Sift, _kernels, scale_space
from nearkin_plugins.sift.scale_space import ANGLE, DIMENSION, FIELDS, SCORE, SIGMA, Box, X, Y

_SIGMAS = [1.6 * 2 ** (level / 3) for level in range(6)]
_CAMERA_BLUR = 0.3  # what the image is taken to have already
_BORDER = 5  # an octave's outer pixels, which hold no keypoint
_HALO = 44  # from a keypoint of the greatest sigma to the corner of its descriptor
_MOST_ANGLES = 4

#: Keypoints in the image's pixels, and their descriptors.
Found = tuple[Array, Array]


@attrs.frozen
class Octave:
    """Six levels of blur at one resolution.

    Attributes
    ----------
    source, blur
        The image that all levels are filtered from, and its sigma in its own pixels.
    pixel
        The size of the octave's pixels in the image's. At 0.5, the source is the image itself.
    """

    source: Array
    blur: float
    pixel: float

    @property
    def zoom(self) -> int:
        """How many times finer the octave is than its source."""
        return 2 if self.pixel < 1 else 1

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        height, width = self.source.shape
        return (width - 1) * self.zoom + 1, (height - 1) * self.zoom + 1

    def tiles(self) -> list[Box]:
        """Return the cores of its tiles: none if it is too small to hold a keypoint."""
        return scale_space.tiles(*self.size) if min(self.size) > 2 * _BORDER else []

    def coarser(self) -> "Octave":
        """Return the next octave, whose source the tiles of this one are to fill in."""
        width, height = self.size
        source = np.empty(((height + 1) // 2, (width + 1) // 2), np.int16)
        return Octave(source, _SIGMAS[0], 2 * self.pixel)


@functools.cache
def _filters(blur: float, zoom: int) -> tuple[Array, ...]:
    return tuple(scale_space.gaussian(math.sqrt((s / zoom) ** 2 - blur**2)) for s in _SIGMAS)


def _detect(octave: Octave, core: Box, extent: Box, options: Sift) -> tuple[Array, Array]:
    """Return a tile's planes, and its keypoints in their pixels."""
    filters = _filters(octave.blur, octave.zoom)
    window, rows, planes = scale_space.workspace(octave.source, extent, octave.zoom, filters[-1], 3)
    width, height = octave.size
    searched = (
        max(core.left, _BORDER) - extent.left,
        max(core.top, _BORDER) - extent.top,
        min(core.right, width - _BORDER) - extent.left,
        min(core.bottom, height - _BORDER) - extent.top,
    )
    # Levels this smooth have far fewer extrema than one in sixteen pixels.
    keypoints = np.empty((core.width * core.height // 16, FIELDS), np.float32)
    limits = options.contrast_threshold, options.edge_threshold
    count = _kernels.detect(
        window, filters, octave.zoom, rows, planes, extent.width, searched, *limits, keypoints
    )
    return planes, keypoints[:count]


def _in_image(keypoints: Array, extent: Box, pixel: float) -> Array:
    placed = keypoints.copy()
    placed[:, X] += extent.left
    placed[:, Y] += extent.top
    placed[:, : SIGMA + 1] *= pixel
    return placed


def _search_tile(
    octave: Octave, coarser: Octave | None, core: Box, mask: Array | None, options: Sift
) -> Found:
    extent = core.grown(_HALO, *octave.size)
    planes, keypoints = _detect(octave, core, extent, options)
    if coarser is not None:
        left, top = core.left - extent.left, core.top - extent.top
        half = planes[2, top : top + core.height : 2, left : left + core.width : 2]
        coarser.source[core.top // 2 :, core.left // 2 :][: len(half), : half.shape[1]] = half
    if mask is not None:
        x, y = np.rint(_in_image(keypoints, extent, octave.pixel)[:, : Y + 1]).astype(np.intp).T
        keypoints = keypoints[mask[y, x]]
    if not options.upright:
        oriented = np.empty((_MOST_ANGLES * len(keypoints), FIELDS), np.float32)
        count = _kernels.orient(planes, extent.width, extent.height, keypoints, oriented)
        keypoints = oriented[:count]
    descriptors = scale_space.describe(planes, extent, keypoints, options.root)
    return _in_image(keypoints, extent, octave.pixel), descriptors


def _search(source: Array, mask: Array | None, options: Sift, context: nk.Context) -> list[Found]:
    """Return what each tile of each octave holds, in an order that the image's size decides."""

    def jobs(octave: Octave, coarser: Octave | None) -> list[Callable[[], list[Found]]]:
        def job(core: Box) -> list[Found]:
            return [_search_tile(octave, coarser, core, mask, options)]

        return [functools.partial(job, core) for core in octave.tiles()]

    def run(batch: list[Callable[[], list[Found]]]) -> list[Found]:
        return [found for done in context.map(lambda job: job(), batch) for found in done]

    def descend(octave: Octave) -> list[Found]:
        coarser = octave.coarser()
        return run(jobs(octave, coarser)) + descend(coarser) if octave.tiles() else []

    # Each octave feeds the next, but for the finest, which needs only the image. So that one
    # keeps the other threads busy while the octaves of a single tile run one after another.
    octave, found = Octave(source, _CAMERA_BLUR, 1), []
    with context.pool():
        while len(octave.tiles()) > 1:
            coarser = octave.coarser()
            found += run(jobs(octave, coarser))
            octave = coarser
        finest = jobs(Octave(source, _CAMERA_BLUR, 0.5), None) if options.upsample else []
        return found + run([functools.partial(descend, octave), *finest])


def extract(problem: nk.ExtractionProblem, options: Sift, context: nk.Context) -> nk.Features:
    """Find and describe the extrema of an image's difference of Gaussians."""
    require_memory(4 * math.prod(problem.image_size), "SIFT")
    found = [(np.empty((0, FIELDS), np.float32), np.empty((0, DIMENSION), np.uint8))]
    found += _search(scale_space.as_source(problem.grey()), problem.mask, options, context)
    keypoints, descriptors = map(np.concatenate, zip(*found))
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
