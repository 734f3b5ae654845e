"""The plugin's loops, each against its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import nearkin as nk
from nearkin_plugins.synthesis import guess, masks
from nearkin_plugins.synthesis.levels import guide_of
from nearkin_plugins.synthesis.seams import membrane, render
from nearkin_plugins.synthesis.voting import Ballot, vote
from nearkin_plugins.synthesis.warping import warp

CONTEXT = nk.Context(threads=1)
SEEDS = st.integers(0, 999).map(np.random.default_rng)
DTYPES = st.sampled_from([np.uint8, np.float32])


def plain_vote(ballot, taper, canvas):
    size, window = len(taper), np.outer(taper, taper)[..., None]
    sums, totals = np.zeros(canvas.shape), np.zeros(canvas.shape)
    for y, x in np.ndindex(*(side - size + 1 for side in ballot.weights.shape)):
        centre = y + size // 2, x + size // 2
        own = np.array([y, x])
        other = own + ballot.offsets[centre][::-1]
        to, start = (other, own) if ballot.backward else (own, other)
        patch = ballot.image[start[0] :, start[1] :][:size, :size]
        place = slice(to[0], to[0] + size), slice(to[1], to[1] + size)
        if other.min() >= 0 and patch.shape[:2] == sums[place].shape[:2] == (size, size):
            sums[place] += ballot.weights[centre] * window * patch
            totals[place] += ballot.weights[centre] * window
    return np.divide(sums, totals, out=canvas.astype(float), where=totals > 0)


@given(SEEDS, st.sampled_from([1, 3, 7]), st.sampled_from([1, 3, 4, 9]), DTYPES, st.booleans())
def test_a_vote_is_the_weighted_mean(level, rng, size, channels, dtype, backward):
    image, canvas = (
        rng.integers(0, 256, (*(size + rng.integers(0, 14, 2)), channels)).astype(dtype)
        for _ in range(2)
    )
    shape = (image if backward else canvas).shape[:2]
    weights = (rng.random(shape) - 0.3).clip(0).astype(np.float32)
    ballot = Ballot(image, rng.integers(-5, 6, (*shape, 2), np.int32), weights, backward)
    taper, where = 0.1 + rng.random(size, np.float32), rng.random(canvas.shape[:2]) < 0.8
    expected = np.where(where[..., None], plain_vote(ballot, taper, canvas), canvas)
    vote([ballot], taper, canvas, where, CONTEXT)
    assert np.allclose(canvas, expected, atol=0.501 if dtype == np.uint8 else 1e-3)


@given(SEEDS, DTYPES)
def test_warping_is_bilinear(level, rng, dtype):
    image = rng.integers(0, 256, (*rng.integers(1, 20, 2), 2)).astype(dtype)
    offsets = rng.normal(0, 5, (*rng.integers(1, 20, 2), 2)).astype(np.float32)
    places = np.indices(offsets.shape[:2]) - 0.5 * np.moveaxis(offsets, 2, 0)[::-1]
    planes = np.moveaxis(image, 2, 0).astype(float)
    expected = [ndimage.map_coordinates(p, places, order=1, mode="nearest") for p in planes]
    assert np.allclose(warp(image, offsets, -0.5, CONTEXT), np.dstack(expected), atol=0.501)


@given(SEEDS)
def test_roughness_is_the_root_of_the_mean_step_to_known_neighbours(level, rng):
    image = rng.integers(0, 80, (*rng.integers(1, 40, 2), 3), np.uint8)
    hole = rng.random(image.shape[:2]) < 0.2
    sums = np.pad(np.where(hole, np.nan, image.sum(axis=2)), 1, constant_values=np.nan)
    steps = np.abs([sums - np.roll(sums, by, axis) for by in (1, -1) for axis in (0, 1)])
    means = np.nansum(steps, axis=0) / np.isfinite(steps).sum(axis=0).clip(1)
    guide = guide_of(image, hole, CONTEXT)
    assert np.array_equal(guide[..., :3], image)
    assert np.allclose(guide[~hole, 3], 12 * np.sqrt(means[1:-1, 1:-1][~hole]), atol=1.01)


def test_a_membrane_continues_a_slope(level):
    slope = np.indices((60, 70), np.float32).sum(axis=0)[..., None]
    hole = np.pad(np.ones((40, 50), bool), 10)
    filled = membrane(slope * ~hole[..., None], hole, CONTEXT)
    assert np.array_equal(filled[~hole], slope[~hole])
    assert np.abs(filled - slope).mean() < 1.5


def test_rendering_levels_a_seam_between_shades(level):
    image = np.repeat(np.uint8([100, 116]), 50)[None, :, None].repeat(40, axis=0)
    offsets = np.zeros((40, 40, 2), np.int32)
    offsets[:, 20:, 0] = 50
    ballot = Ballot(image, offsets, np.ones((40, 40), np.float32))
    drawn = render([ballot], image[:, :40], np.ones((40, 40), bool), CONTEXT)
    assert np.abs(np.diff(drawn, axis=1)).max() < 3
    assert drawn.mean() == pytest.approx(108, abs=2)


def test_the_first_guess_finds_the_period_of_a_pattern(level):
    tile = np.random.default_rng(0).integers(0, 256, (19, 23, 4), np.uint8)
    guide, hole = np.tile(tile, (4, 4, 1)), np.zeros((76, 92), bool)
    hole[30:46, 40:56] = True
    guide[hole] = 128
    found = guess.first_offsets(guide, hole, ~hole, 7, CONTEXT)[hole]
    assert found.any(axis=1).all()
    assert not (found % (23, 19)).any()


@given(SEEDS)
def test_groups_hold_each_pixel_of_a_mask_once(rng):
    mask, counts = rng.random((60, 80)) < 0.003, np.zeros((60, 80), int)
    for box in masks.groups(mask, 5):
        counts[masks.window(box)] += 1
    assert (counts[mask] == 1).all()
    assert counts.mean() < 0.5


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), 1e-3])
def test_a_field_rebuilds_a_crop(cat, scale):
    photo, wanted = cat * scale, np.ones((60, 70), bool)
    wanted[:, 50:] = False
    crop = photo[20:80, 30:100]
    rebuilt = nk.match_patches(crop, photo, source_mask=wanted).reconstruct(photo)
    assert rebuilt.dtype == photo.dtype
    assert np.allclose(rebuilt[:, :53], crop[:, :53], rtol=1e-5, atol=1e-6)
    assert not rebuilt[:, 53:].any()


def test_any_field_votes_and_wild_offsets_do_not(cat):
    offsets = np.full((5, 6, 2, 2), 1e30)
    offsets[:, :, 1] = 2.2, 0.9
    assert np.array_equal(nk.Field(offsets).reconstruct(cat[..., 0]), cat[1:6, 2:8, 0])
