import functools
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import nearkin as nk
from nearkin.testing.subject import same
from nearkin_plugins.sift import scale_space


@pytest.fixture(scope="module")
def photo(photos):
    return np.array(Image.open(photos / "motorcycle_left.png").convert("L"))[100:357, 200:521]


def sift(image, **options):
    return nk.extract_features(image, method="sift", **options)


def dense(image, **options):
    return nk.extract_features(image, method="dense_sift", **options)


def blurred(image, sigma, already=0.25):
    return ndimage.gaussian_filter(image / 255, np.sqrt(sigma**2 - already**2), mode="mirror")


def plain_keypoints(image, pixel):
    """Lowe's extrema of one octave in float64, as rows of (x, y, sigma, contrast)."""
    spread = np.zeros(tuple(2 * np.array(image.shape) - 1))
    spread[::2, ::2] = 4.0 * image
    step = int(2 * pixel)
    levels = [blurred(spread, step * 1.6 * 2 ** (n / 3), 0.5)[::step, ::step] for n in range(6)]
    layers = np.diff(levels, axis=0)
    extreme = layers == ndimage.maximum_filter(layers, 3)
    extreme |= layers == ndimage.minimum_filter(layers, 3)
    found = []
    for at in np.argwhere((extreme & (abs(layers) > 0.01))[1:-1, 5:-5, 5:-5]) + np.array([1, 5, 5]):
        cube = layers[tuple(slice(i - 1, i + 2) for i in at)]
        slopes = np.gradient(cube, edge_order=2)
        slope = np.array([s[1, 1, 1] for s in slopes])
        hessian = np.array([[h[1, 1, 1] for h in np.gradient(s)] for s in slopes])
        offset = -np.linalg.solve(hessian, slope)
        contrast = 3 * abs(cube[1, 1, 1] + slope @ offset / 2)
        is_blob = np.trace(hessian[1:, 1:]) ** 2 < 12.1 * np.linalg.det(hessian[1:, 1:])
        if contrast > 0.04 and is_blob and np.all(abs(offset) < (0.7, 1, 1)):
            level, y, x = pixel * (at + offset)
            found.append((x, y, pixel * 1.6 * 2 ** (level / pixel / 3), contrast))
    return found


def gradients_about(image, point, blur):
    dy, dx = np.gradient(blurred(image, blur))
    y, x = np.indices(image.shape)
    return x - point[0] + 1j * (y - point[1]), dx + 1j * dy


def plain_descriptor(image, point, sigma, angle, root, blur=1.0):
    """Lowe's descriptor: every pixel's gradient, shared trilinearly between bins."""
    place, gradient = gradients_about(image, point, blur * sigma)
    place = place * np.exp(-1j * angle) / (3 * sigma)
    near = abs(place) < 3.6
    place, gradient = place[near], gradient[near] * np.exp(-1j * angle)
    turns = (np.angle(gradient) * 4 / np.pi - np.arange(8)[:, None] + 4) % 8 - 4
    centres = np.arange(4)[:, None] - 1.5
    tents = [(1 - abs(t)).clip(0) for t in (place.imag - centres, place.real - centres, turns)]
    votes = abs(gradient) * np.exp(-(abs(place) ** 2) / 8)
    bins = np.einsum("rp,cp,dp,p->rcd", *tents, votes).ravel()
    bins = np.minimum(bins, 0.2 * np.linalg.norm(bins))
    bins = np.sqrt(bins) if root else bins
    return 512 * bins / np.linalg.norm(bins)


def plain_histogram(image, point, sigma):
    """Lowe's 36 bins of direction, with the highest at 1."""
    place, gradient = gradients_about(image, point, sigma)
    votes = abs(gradient) * np.exp(-0.5 * (abs(place) / (1.5 * sigma)) ** 2)
    bins = np.bincount(
        np.rint(np.angle(gradient) * 18 / np.pi).astype(int).ravel() % 36, votes.ravel(), 36
    )
    bins = ndimage.gaussian_filter1d(bins, 1.5, mode="wrap")
    return bins / bins.max()


def inner_sample(features, count):
    margin = 11 * features.scales[:, None]
    inside = (features.points > margin) & (features.points < features.image_size - margin)
    rows = np.flatnonzero(inside.all(axis=1) & (features.scales > 1.3))
    return features.take(rows[np.linspace(0, len(rows) - 1, count).astype(int)])


@pytest.fixture(scope="module")
def wanted(photo):
    return np.array([row for pixel in (0.5, 1, 2, 4, 8) for row in plain_keypoints(photo, pixel)])


def test_keypoints_are_those_of_the_definition(photo, wanted, level):
    found = sift(photo, upright=True)
    gaps, rows = KDTree(found.points).query(wanted[:, :2])
    close = gaps < 0.3 * wanted[:, 2]
    assert close.mean() > 0.85
    assert len(found) == pytest.approx(len(wanted), rel=0.1)
    assert np.median(gaps) < 0.05
    assert np.median(abs(found.scales[rows] / wanted[:, 2] - 1)) < 0.03
    assert np.median(abs(found.scores[rows] / wanted[:, 3] - 1)) < 0.03


@pytest.mark.parametrize("root", [True, False])
def test_descriptors_are_those_of_the_definition(photo, root, level):
    found = inner_sample(sift(photo, root=root), 20)
    wanted = [
        plain_descriptor(photo, *keypoint, root)
        for keypoint in zip(found.points, found.scales, found.angles)
    ]
    assert np.linalg.norm(found.descriptors - np.array(wanted), axis=1).max() < 0.15 * 512


def test_angles_are_peaks_of_the_gradient_histogram(photo, level):
    found = inner_sample(sift(photo), 30)
    heights = [
        plain_histogram(photo, point, sigma)[round(angle * 18 / np.pi) % 36]
        for point, sigma, angle in zip(found.points, found.scales, found.angles)
    ]
    assert min(heights) > 0.65
    assert np.median(heights) > 0.97


@given(st.floats(50, 70), st.floats(40, 60), st.floats(1.5, 9), st.sampled_from([-1, 1]))
def test_a_blob_is_found_at_its_centre_and_size(x, y, sigma, sign):
    rows, columns = np.indices((101, 120))
    blob = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    found = sift(0.5 + 0.4 * sign * blob, upright=True, max_features=1)
    assert np.linalg.norm(found.points[0] - (x, y)) < 0.05 * sigma
    # A difference is named after the finer of its two levels.
    assert found.scales[0] == pytest.approx(sigma / 2 ** (1 / 6), rel=0.06)


def test_a_quarter_turn_moves_points_and_angles_and_keeps_descriptors(photo, level):
    a, b = sift(photo), sift(np.rot90(photo))
    gaps, rows = KDTree(b.descriptors).query(a.descriptors)
    kept = gaps < 20
    assert kept.mean() > 0.9
    moved = np.c_[a.points[:, 1], photo.shape[1] - 1 - a.points[:, 0]]
    assert abs(np.mean((b.points[rows] - moved)[kept], axis=0)).max() < 0.002
    assert np.cos(b.angles[rows] - a.angles + np.pi / 2)[kept].min() > 0.99


@pytest.mark.parametrize("extract", [sift, dense])
def test_tiles_leave_no_seams(photo, extract, level, monkeypatch):
    whole = extract(photo)
    monkeypatch.setattr(scale_space, "TILE_WIDTH", 90)
    monkeypatch.setattr(scale_space, "TILE_HEIGHT", 70)
    tiled = extract(photo)
    assert len(tiled) == len(whole)
    rows = KDTree(np.c_[tiled.points, tiled.descriptors]).query(
        np.c_[whole.points, whole.descriptors]
    )[1]
    assert abs(tiled.points[rows] - whole.points).max() < 1e-3
    assert abs(tiled.descriptors[rows].astype(int) - whole.descriptors).max() <= 3


@pytest.mark.parametrize("extract", [sift, functools.partial(sift, max_features=101), dense])
def test_threads_change_nothing_on_a_photo_of_many_tiles(photo, extract):
    large = np.tile(photo, (3, 4))
    assert same(extract(large, threads=1), extract(large, threads=4))


@given(st.integers(0, 70), st.integers(0, 300), st.integers(4, 40), st.integers(1, 20))
def test_noise_of_any_size_gives_points_inside_it(height, width, patch_size, step):
    noise = np.random.default_rng(0).integers(0, 2, (height, width), np.uint8) * np.uint8(255)
    grid = dense(noise, patch_size=patch_size, step=step)
    across, down = (len(range(0, size - patch_size + 1, step)) for size in (width, height))
    assert len(grid) == across * down
    for found in (grid, sift(noise, contrast_threshold=0.002)):
        assert np.all((found.points >= 0) & (found.points <= (width - 1, height - 1)))


def test_the_cap_keeps_the_strongest_within_the_mask(photo):
    mask = np.indices(photo.shape)[1] % 40 < 20
    everything = sift(photo)
    x, y = np.rint(everything.points).astype(int).T
    allowed = everything.take(mask[y, x])
    assert same(sift(photo, mask=mask), allowed)
    capped = sift(photo, mask=mask, max_features=50)
    assert np.array_equal(np.sort(capped.scores), np.sort(allowed.scores)[-50:])
    assert same(sift(photo, max_features=10**30), everything)


def test_each_threshold_drops_keypoints(photo):
    usual = sift(photo)
    assert usual.scores.min() >= 0.04
    assert sift(photo, contrast_threshold=0.1).scores.min() >= 0.1
    assert 0 < len(sift(photo, edge_threshold=3)) < 0.8 * len(usual)
    coarse = sift(photo, upsample=False)
    assert np.array_equal(coarse.descriptors, usual.descriptors[-len(coarse) :])
    assert usual.scales.min() < 1 < 1.7 < coarse.scales.min()
    assert not sift(photo, upright=True).angles.any()


def test_a_blank_image_has_no_keypoints_and_a_grid_of_zeros():
    for value in range(256):
        blank = np.full((40, 50), value, np.uint8)
        assert len(sift(blank, contrast_threshold=0.002)) == 0
        assert not dense(blank).descriptors.any()


def test_floats_below_zero_are_not_clipped(photo):
    stretched = photo.copy()
    stretched[0, :2] = 0, 255
    assert same(sift(stretched / 127.5 - 1), sift(stretched))


def test_any_memory_layout_gives_the_same_features(photo):
    wanted = sift(photo)
    wide = photo * np.uint16(257)
    for image in (np.asfortranarray(photo), photo.repeat(2, 1)[:, ::2], wide.astype(">u2")):
        assert same(sift(image), wanted)


def test_a_photo_is_read_upright(photo, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(photo)).save(tmp_path / "side.png", exif=exif)
    assert same(sift(tmp_path / "side.png"), sift(photo))


def test_features_survive_saving_and_pickling(photo, tmp_path):
    features = nk.extract_features(photo)
    assert (features.method, features.image_size) == ("sift", (321, 257))
    features.save(tmp_path / "features.nk")
    assert same(nk.load(tmp_path / "features.nk"), features)
    assert same(pickle.loads(pickle.dumps(features)), features)


def test_cancelling_stops_between_tiles(photo):
    done = []
    context = nk.Context(threads=1, progress=lambda *_: (done.append(1), context.cancel()))
    with pytest.raises(nk.CancelledError):
        sift(photo, context=context)
    assert len(done) == 1


@pytest.mark.parametrize(
    ("extract", "option", "value"),
    [
        (sift, "max_features", 0),
        (sift, "contrast_threshold", 0),
        (dense, "step", 0),
        (dense, "patch_size", 999),
    ],
)
def test_a_bad_option_is_named(photo, extract, option, value):
    with pytest.raises(nk.InputError, match=option):
        extract(photo, **{option: value})


@pytest.mark.parametrize(("patch_size", "step"), [(16, 8), (25, 7), (96, 11)])
def test_dense_descriptors_are_those_of_the_definition(photo, patch_size, step, level):
    grid = dense(photo, patch_size=patch_size, step=step)
    centre = (patch_size - 1) / 2
    assert grid.points[:2].tolist() == [[centre, centre], [centre + step, centre]]
    found = inner_sample(grid, 8)
    wanted = [plain_descriptor(photo, p, patch_size / 12, 0, True, 0.5) for p in found.points]
    assert np.linalg.norm(found.descriptors - np.array(wanted), axis=1).mean() < 0.17 * 512


def test_a_real_change_of_view_gives_correct_matches(data):
    folder = data / "oxford_affine" / "boat"
    a, b = sift(folder / "img1.png"), sift(folder / "img3.png")
    matches = nk.match_descriptors(a, b)
    moved = np.c_[matches.points_a, np.ones(len(matches.pairs))] @ np.loadtxt(folder / "H1to3p").T
    right = np.linalg.norm(moved[:, :2] / moved[:, 2:] - matches.points_b, axis=1) < 3
    assert right.sum() > 1900
    assert right.mean() > 0.9


def test_features_saved_by_the_first_version_open():
    features = nk.load(Path(__file__).parents[2] / "fixtures" / "features.nk")
    assert (features.metric, features.image_size) == ("hamming", (5, 6))
    assert np.c_[features.points, features.descriptors, features.angles].tolist() == [
        [1, 2, 3, 4, 0.5]
    ]
