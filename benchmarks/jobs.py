"""Every job, with inputs of any size that need no data set.

Each function takes a size, where 1 is usual, and returns a call that takes ``threads=`` and gives
an array. Photos are scikit-image's motorcycle pair, 0.37 MP at size 1, and mirrored to grow.
"""

import functools
from collections.abc import Callable

import numpy as np
import skimage.data

import nearkin as nk
from nearkin.arrays import Array

Call = Callable[..., Array]
JOBS: dict[str, Callable[[float], Call]] = {}


def _job(make: Callable[[float], Call]) -> Callable[[float], Call]:
    JOBS[make.__name__] = make
    return make


@functools.cache
def _photos(size: float) -> tuple[Array, Array]:
    height, width = round(500 * size**0.5), round(741 * size**0.5)
    more = (0, max(height - 300, 0)), (0, max(width - 441, 0)), (0, 0)
    left, right = (
        np.pad(photo, more, "symmetric")[200:, 300:][:height, :width].copy()
        for photo in skimage.data.stereo_motorcycle()[:2]
    )
    return left, right


def _vectors(count: float, columns: int = 64) -> Array:
    """Return float32 rows that lie near a space of 12 dimensions, as real ones tend to."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((round(count), 12), "f4") @ rng.standard_normal((12, columns), "f4")
    return rows + rng.standard_normal(rows.shape, "f4")


def _search(size: float, count: int, columns: int, **settings: object) -> Call:
    rows = _vectors(count * size + 2000, columns)
    queries, base = rows[: round(2000 * min(size, 1))], rows[2000:]
    return lambda **run: nk.build_index(base, **settings, **run).search(queries, **run).indices


@_job
def exact(size: float) -> Call:
    return _search(size, 50_000, 64)


@_job
def kdtree(size: float) -> Call:
    return _search(size, 200_000, 3, method="kdtree")


for _method in ("ivf", "ivfpq", "kdforest", "lsh", "graph"):
    JOBS[_method] = functools.partial(_search, count=20_000, columns=64, method=_method, recall=0.9)


@_job
def kmeans(size: float) -> Call:
    rows = _vectors(50_000 * size)
    return lambda **run: nk.kmeans(rows, 256, **run).centroids


@_job
def extract_features(size: float) -> Call:
    return lambda **run: nk.extract_features(_photos(size)[0], **run).descriptors


@_job
def match_images(size: float) -> Call:
    return lambda **run: nk.match_images(*_photos(size), **run).pairs


@_job
def match_patches(size: float) -> Call:
    return lambda **run: nk.match_patches(*_photos(size), **run).offsets


@_job
def inpaint(size: float) -> Call:
    photo = _photos(size)[0]
    mask = np.zeros(photo.shape[:2], bool)
    side = len(mask) // 5
    mask[side : 2 * side, side : 2 * side] = True
    return lambda **run: nk.inpaint(photo, mask, **run)


@_job
def retarget(size: float) -> Call:
    photo = _photos(size)[0]
    return lambda **run: nk.retarget(photo, width=photo.shape[1] * 3 // 4, **run)


@_job
def morph(size: float) -> Call:
    return lambda **run: np.asarray(nk.morph(*_photos(size), frames=3, **run))


@_job
def stereo(size: float) -> Call:
    return lambda **run: nk.stereo(*_photos(size), max_disparity=64, **run).disparity


@_job
def flow(size: float) -> Call:
    return lambda **run: nk.flow(*_photos(size), **run).offsets


@_job
def bilateral(size: float) -> Call:
    return lambda **run: nk.bilateral(_photos(size)[0], sigma_space=16, sigma_color=32, **run)


@_job
def nl_means(size: float) -> Call:
    return lambda **run: nk.nl_means(_photos(size)[0], sigma=20, **run)


@_job
def gaussian_filter(size: float) -> Call:
    positions = _vectors(50_000 * size, 5) / 2
    return lambda **run: nk.gaussian_filter(positions[:, :3], positions, **run)


def _costs(size: float, labels: int) -> Array:
    grey = _photos(size)[0].mean(axis=2, dtype="f4", keepdims=True)
    return np.abs(grey - np.linspace(0, 255, labels, dtype="f4")).round()


@_job
def dense_crf(size: float) -> Call:
    crf = nk.DenseCRF.from_image(_photos(size)[0], unary=_costs(size, 8) / 32)
    return lambda **run: nk.infer(crf, **run).labels


@_job
def infer(size: float) -> Call:
    mrf = nk.MRF.grid(_costs(size, 16), nk.Truncated(weight=20, cap=2, power=1))
    return lambda **run: nk.infer(mrf, **run).labels


@_job
def match_graphs(size: float) -> Call:
    """The size counts candidates, of which there are nodes squared."""
    rng = np.random.default_rng(0)
    a = rng.random((round(60 * size**0.5), 2))
    b = rng.permutation(a + rng.normal(0, 0.01, a.shape))
    return lambda **run: nk.match_graphs(nk.GraphProblem.from_points(a, b), **run).targets
