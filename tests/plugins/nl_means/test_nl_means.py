import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter

import nearkin as nk
from nearkin.io.images import as_image
from nearkin_plugins.nl_means import noise, windowed


@pytest.fixture(scope="module")
def photo(photos):
    return as_image(photos / "astronaut.png")[40:190, 100:320]


def noisy(photo, sigma):
    return photo + np.random.default_rng(0).normal(0, sigma, photo.shape)


def as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def psnr(found, truth):
    return 10 * np.log10(255**2 / np.mean((np.float64(found) - truth) ** 2))


def plain_means(pixels, found, patch, search):
    margin = search + patch + 4
    padded = np.pad(np.float64(pixels), [(margin, margin)] * 2 + [(0, 0)], "reflect")
    sums, total = 0, 0
    for dy, dx in np.indices((search, search)).reshape(2, -1).T - search // 2:
        moved = np.roll(padded, (dy, dx), (0, 1))
        distance = uniform_filter(np.square(padded - moved).mean(axis=2), patch)
        excess = np.maximum(distance / found.sigma**2 - 2, 0) / windowed._tolerance(found) ** 2
        weights = uniform_filter(np.exp(-excess - 8 * (dy**2 + dx**2) / search**2), 3)[..., None]
        sums, total = sums + weights * moved, total + weights
    lost = (padded - sums / total).mean(axis=2)
    variance = found.sigma**2 / found.independent_channels
    share = 1 - variance / np.maximum(uniform_filter(lost**2, 7), variance)
    return (sums / total + (share * lost)[..., None])[margin:-margin, margin:-margin]


@given(
    st.sampled_from([(1, 1), (2, 9), (17, 23), (70, 5), (3, 210)]),
    st.sampled_from([1, 3, 5]),
    st.sampled_from([(1, 1), (3, 5), (5, 3), (5, 7), (7, 3)]),
)
def test_the_windowed_form_follows_its_definition(level, photo, shape, channels, sizes):
    pixels = noisy(photo[: shape[0], : shape[1], np.arange(channels) % 3], 15).astype("f4", "C")
    found = noise.Noise(15.0, channels, 255)
    clean = windowed.denoise(pixels, found, 1, *sizes, nk.Context())
    np.testing.assert_allclose(clean, plain_means(pixels, found, *sizes), atol=0.7)


@pytest.mark.parametrize("sigma", [5, 20, 40])
def test_the_noise_is_estimated(photo, sigma):
    assert nk.estimate_noise(noisy(photo, sigma)) == pytest.approx(sigma, rel=0.15)
    assert nk.estimate_noise(noisy(photo[..., 0], sigma) / 255) == pytest.approx(
        sigma / 255, rel=0.2
    )


@pytest.mark.parametrize(
    ("method", "gain"), [("auto", 8), ("exact", 6.5), ("gkdtree", 6.5), ("permutohedral", 5)]
)
def test_it_removes_noise(photo, method, gain):
    image = as_bytes(noisy(photo, 20))
    clean = nk.nl_means(image, method=method)
    assert clean.dtype == np.uint8
    assert psnr(clean, photo) > psnr(image, photo) + gain


@pytest.mark.parametrize(
    ("dtype", "unit"), [("f4", 1 / 255), ("f8", 1e200), ("f2", 1), (">u2", 257), ("i8", 257)]
)
def test_every_dtype_gives_the_same_picture(photo, dtype, unit):
    image = as_bytes(noisy(photo, 20))
    found = nk.nl_means((np.float64(image) * unit).astype(dtype))
    assert found.dtype == np.dtype(dtype).newbyteorder("=")
    assert psnr(found / unit, nk.nl_means(image)) > 40


def test_alpha_is_kept_and_threads_change_nothing(photo):
    image = as_bytes(noisy(np.dstack([photo, photo[..., 0]]), 20))
    clean = nk.nl_means(image, threads=3)
    np.testing.assert_array_equal(clean[..., 3], image[..., 3])
    np.testing.assert_array_equal(clean[..., :3], nk.nl_means(image[..., :3], threads=1))


@pytest.mark.parametrize("method", ["auto", "gkdtree"])
@pytest.mark.parametrize("shape", [(0, 4), (1, 1, 3), (2, 30), (30, 30, 3)])
@pytest.mark.parametrize("sigma", [None, 1e-300, 5, 1e300])
def test_a_blank_image_stays_as_it_is(method, shape, sigma):
    blank = np.full(shape, 9, np.uint8)
    np.testing.assert_array_equal(nk.nl_means(blank, sigma, method=method), blank)


@pytest.mark.parametrize(
    "keywords", [{"sigma": 0}, {"patch_size": 4}, {"search_size": 1001}, {"components": 0}]
)
def test_bad_options_are_named(keywords):
    with pytest.raises(nk.InputError, match=next(iter(keywords))):
        nk.nl_means(np.ones((8, 8)), **keywords)
