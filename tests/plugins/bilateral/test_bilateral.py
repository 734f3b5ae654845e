import functools

import numpy as np
import pytest
from skimage.data import stereo_motorcycle

import nearkin as nk
from nearkin.io.images import as_image
from nearkin_plugins.bilateral import parts


@pytest.fixture(scope="module")
def photo(photos):
    return as_image(photos / "astronaut.png")[40:240, 120:340]


def psnr(found, truth):
    return 10 * np.log10(255**2 / max(np.mean((np.float64(found) - truth) ** 2), 1e-12))


def brute_force(image, sigma_space, sigma_color, guide=None, axes=2):
    """Return some flat indices, and the filter there, as (count, channels)."""
    guide = image if guide is None else guide
    places = np.indices(image.shape[:axes]).reshape(axes, -1).T
    points = np.c_[places / sigma_space, guide.reshape(len(places), -1) / sigma_color]
    rows = np.random.default_rng(0).integers(0, len(points), 150)
    lengths = np.square(points).sum(axis=1)
    weights = np.exp(points[rows] @ points.T - (lengths + lengths[rows, None]) / 2)
    return rows, weights @ image.reshape(len(points), -1) / weights.sum(axis=1, keepdims=True)


def accuracy(found, rows, truth):
    return psnr(found.reshape(-1, truth.shape[1])[rows], truth)


@pytest.mark.parametrize("sigma", [0.5, 2, 6, 16, 300])
def test_it_is_within_45_db_of_brute_force(level, photo, sigma):
    found = nk.bilateral(photo, sigma, 32)
    assert (found.shape, found.dtype) == (photo.shape, np.uint8)
    assert accuracy(found, *brute_force(photo, sigma, 32)) > 45


@pytest.mark.parametrize("sigma", [2, 14])
def test_a_guide_sets_the_weights(level, photo, sigma):
    image = np.float32(photo[..., 1])
    found = nk.bilateral(image, sigma, (20, 30, 40), guide=photo)
    assert accuracy(found, *brute_force(image, sigma, (20, 30, 40), photo)) > 44


@pytest.mark.parametrize("channels", [(), (3,), (20,)])
def test_a_volume_is_filtered_along_all_axes(channels):
    volume = np.random.default_rng(0).normal(100, 10, (12, 14, 16, *channels))
    found = nk.bilateral(volume, (1, 2, 3), 40, volume=True)
    assert found.shape == volume.shape
    assert accuracy(found, *brute_force(volume, np.array([1, 2, 3]), 40, axes=3)) > 50


@pytest.mark.parametrize("sigma", [2, 14])
@pytest.mark.parametrize(
    "form",
    [
        lambda p: p / 255,
        lambda p: np.float32(p),
        lambda p: np.float16(p),
        lambda p: p * np.uint16(257),
        lambda p: np.asfortranarray(p).astype(">i4"),
    ],
)
def test_every_dtype_gives_the_same_picture(photo, form, sigma):
    image = form(photo)
    found = nk.bilateral(image, sigma)
    assert found.dtype == image.dtype.newbyteorder("=")
    assert psnr(found * (255 / float(image.max())), nk.bilateral(photo, sigma)) > 50


def test_values_far_from_the_origin_keep_their_precision(photo):
    near = np.float64(photo[:50, :60])
    assert accuracy(nk.bilateral(near + 1e10, 2, 30) - 1e10, *brute_force(near, 2, 30)) > 45


def test_opaque_alpha_changes_nothing(photo):
    found = nk.bilateral(np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)]))
    np.testing.assert_array_equal(found[..., :3], nk.bilateral(photo))
    assert (found[..., 3] == 255).all()


def test_upsampling_follows_the_guides_edges():
    y, x = np.indices((120, 160))
    inside = np.hypot(x - 80, y - 60) < 41
    guide = np.where(inside[..., None], (200, 40, 40), (30, 90, 200)).astype(np.uint8)
    small = inside.reshape(15, 8, 20, 8).mean(axis=(1, 3))
    assert np.mean(nk.bilateral(small > 0.5, guide=guide) != inside) < 0.001
    depth = nk.bilateral(np.float32(1000 + 500 * (small > 0.5)), guide=guide)
    assert np.abs(depth - (1000 + 500 * inside)).mean() < 5


@pytest.mark.parametrize("method", ["auto", "permutohedral"])
def test_a_pixel_unlike_every_sample_still_gets_a_value(method):
    guide = np.zeros((64, 64), np.uint8)
    guide[30, 30] = 255
    found = nk.bilateral(np.full((8, 8), 7.0), sigma_color=2, guide=guide, method=method)
    np.testing.assert_allclose(found, 7, rtol=1e-5)


@pytest.mark.parametrize(("sigmas", "step"), [((2, 30), 1), ((100, 4), 1), ((4, 30), 4)])
def test_parts_leave_no_seams(photo, monkeypatch, sigmas, step):
    image, guide = photo[::step, ::step], None if step == 1 else photo
    method = "auto" if step == 1 else "permutohedral"
    whole = nk.bilateral(image, *sigmas, guide=guide, method=method)
    monkeypatch.setattr(parts, "_MOST_VERTICES", 3e4)
    assert psnr(nk.bilateral(image, *sigmas, guide=guide, method=method), whole) > 50


@pytest.mark.parametrize("sigma", [2, 14])
def test_threads_change_nothing(photo, sigma):
    large = np.tile(photo, (2, 1, 1))
    np.testing.assert_array_equal(*(nk.bilateral(large, sigma, threads=n) for n in (1, 3)))


def test_extreme_sigmas_and_tiny_images(photo):
    crop = photo[:30, :40]
    for sigmas in (1e-300, 30), (3, 1e-300):
        np.testing.assert_array_equal(nk.bilateral(crop, *sigmas), crop)
    np.testing.assert_allclose(
        nk.bilateral(crop, np.inf, np.inf)[7, 9], crop.mean(axis=(0, 1)), atol=1
    )
    for image in crop[:0], crop[:1, :1]:
        np.testing.assert_array_equal(nk.bilateral(image), image)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sigma_space": 0}, "sigma_space is 0"),
        ({"sigma_color": -1}, "sigma_color is -1"),
        ({"sigma_color": (1, 2)}, "one number, or 3"),
        ({"guide": np.ones((4, 9))}, "larger to upsample"),
        ({"guide": np.full((8, 8), np.nan)}, "guide has nan"),
        ({"method": "lattice"}, "lattice"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(nk.InputError, match=message):
        nk.bilateral(np.ones((8, 8, 3)), **keywords)


@functools.cache
def _textured():
    return stereo_motorcycle()[0][150:310, 200:392]


@pytest.mark.parametrize("sigma_color", [8, 24, 64, 100])
@pytest.mark.parametrize("sigma_space", [2, 8, 16, 32])
def test_textures_reach_45_db_at_any_sigmas(sigma_space, sigma_color):
    photo = _textured()
    grid = nk.Positions.grid(photo.shape[:2], sigma_space, photo, sigma_color)
    rows = np.arange(0, len(grid), 97)
    for image, guide in (photo, None), (photo[::-1, :, 0], photo):
        truth = nk.gaussian_filter(image, grid, queries=grid.take(rows), method="exact")
        found = nk.bilateral(image, sigma_space, sigma_color, guide=guide)
        errors = found.reshape(len(grid), -1)[rows] - truth.reshape(len(rows), -1)
        assert np.sqrt(np.mean(errors**2)) < 255 * 10 ** (-46 / 20)
