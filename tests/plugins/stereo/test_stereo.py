import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import nearkin as nk
from benchmarks import stereo_pairs
from nearkin_plugins.stereo import costs, solver


def texture(height, width, seed=0):
    noise = np.random.default_rng(seed).normal(size=(height, width, 3))
    return 128 + 150 * ndimage.gaussian_filter(noise, (1, 1, 0))


def as_bytes(image):
    return image.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def square():
    """A red square at a disparity of 9, before a wall at 2."""
    wall, front = texture(60, 92), texture(24, 24, 1) * (1.3, 0.5, 0.5)
    left, right = wall[:, :90].copy(), wall[:, 2:].copy()
    left[20:44, 40:64] = right[20:44, 31:55] = front
    truth = np.full((60, 90), 2)
    truth[20:44, 40:64] = 9
    return as_bytes(left), as_bytes(right), truth


def plain_costs(own, other, lowest, count):
    height, _, width = own.planes.shape
    volume = np.full((height, width, count), 12000.0)
    for x, label in np.ndindex(width, count):
        if 0 <= x - lowest - label < width:
            a, b = own.planes[..., x].astype(int), other.planes[..., x - lowest - label]
            terms = abs(a - b)[:, :3].sum(axis=1), abs(a - b)[:, 3], np.bitwise_count(a ^ b)[:, 4]
            volume[:, x, label] = np.minimum(np.stack(terms, 1), (45, 16, 5)) @ (129, 272, 1163)
    for lines, steps in (volume.swapaxes(0, 1), own.across.T), (volume, own.down):
        for step in (1, -1):
            for at, shares in enumerate(costs._SHARES[steps][::step, :, None] / 2**15):
                lines[::step][at + 1] += shares * (lines[::step][at] - lines[::step][at + 1])
    return volume / 64


@pytest.mark.parametrize(("lowest", "count"), [(0, 5), (-7, 40), (3, 33), (-50, 1)])
def test_costs_follow_their_definition(level, lowest, count):
    own, other = (costs.View.of(as_bytes(texture(7, 30, seed) / 4)) for seed in (0, 1))
    found = costs.matching_costs(own, other, lowest, count, nk.Context())
    assert abs(found - plain_costs(own, other, lowest, count)).max() < 1.2


def test_the_median_is_weighted_by_colour_and_trust(level):
    rng = np.random.default_rng(0)
    colours, values = (
        rng.integers(0, 50, (12, 3, 45), np.uint8),
        rng.integers(0, 999, (12, 45), np.int16),
    )
    valid = rng.random((12, 45)) < 0.7
    found = solver._median(colours, values, valid, nk.Context())
    for y, x in [(5, 5), (6, 31), (6, 32), (5, 39)]:
        near = np.s_[y - 5 : y + 6, ..., x - 5 : x + 6]
        gaps = abs(colours[near].astype(int) - colours[y, :, x, None]).sum(axis=1)
        weights = np.floor((90 - gaps).clip(0) ** 2 / np.where(valid[near], 64, 256) + 0.5)
        wanted = np.quantile(values[near], 0.5, weights=weights, method="inverted_cdf")
        assert found[y, x] == wanted


def test_occlusions_are_marked_and_filled_from_behind(level, square):
    left, right, truth = square
    field = nk.stereo(left, right, 16)
    assert np.mean(abs(field.disparity - truth) > 0.5) < 0.01
    assert field.valid[22:42, 34:39].mean() < 0.1 and not field.valid[:, :2].any()
    assert field.valid[:, 42:].mean() > 0.97


@pytest.mark.parametrize("shift", [3.25, 4.5, -2.75])
def test_disparities_are_finer_than_a_pixel(shift):
    wall = texture(40, 80)
    views = as_bytes(wall), as_bytes(ndimage.shift(wall, (0, -shift, 0), mode="nearest"))
    fine, whole = (
        nk.stereo(*views, 8, min_disparity=-8, subpixel=flag).disparity[:, 10:-10]
        for flag in (True, False)
    )
    assert abs(fine - shift).mean() < 0.13
    assert np.array_equal(whole, whole.round())


@pytest.mark.parametrize("solver", ["lbp", {"method": "trws", "fixed_point": False}])
def test_any_mrf_solver_will_do(square, solver):
    field = nk.stereo(*square[:2], 12, solver=solver)
    assert np.mean(abs(field.disparity - square[2]) > 0.5) < 0.02


@pytest.mark.parametrize(
    "change",
    [
        lambda a, b: (a[..., 1], b[..., 1]),
        lambda a, b: (a, Image.fromarray(b).convert("L")),
        lambda a, b: (a / 255, b * np.uint16(257)),
        lambda a, b: (a * 1e300 - 5e301, b * 1e300 - 5e301),
        lambda a, b: (a * np.uint16(3), b * np.uint16(3)),
        lambda a, b: (a, as_bytes(b * 0.75)),
        lambda a, b: (Image.fromarray(a).convert("RGBA"), np.asfortranarray(b)),
    ],
)
def test_any_kind_of_image_will_do(square, change):
    assert np.mean(abs(nk.stereo(*change(*square[:2]), 16).disparity - square[2]) > 1) < 0.03


def test_bands_join_up_on_any_thread_count(square, monkeypatch):
    monkeypatch.setattr(solver, "_COSTS_IN_A_BAND", 1)
    left, right, truth = (np.concatenate([part] * 4) for part in square)
    one, three = (nk.stereo(left, right, 16, threads=count).disparity for count in (1, 3))
    assert np.array_equal(one, three)
    assert np.mean(abs(one - truth) > 0.5) < 0.01


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (1, 40), (40, 1), (2, 2)])
@pytest.mark.parametrize("span", [(0, 64), (70, 90), (-90, -70), (3, 3)])
def test_tiny_views_and_odd_ranges_stay_within_the_range(shape, span):
    field = nk.stereo(np.zeros(shape), np.ones(shape), span[1], min_disparity=span[0])
    assert field.disparity.shape == shape
    assert ((span[0] <= field.disparity) & (field.disparity <= span[1])).all()


def test_bad_input_is_named():
    with pytest.raises(nk.InputError, match="of one size"):
        nk.stereo(np.zeros((4, 5)), np.zeros((4, 6)))
    with pytest.raises(nk.InputError, match="in that order"):
        nk.stereo(np.zeros((4, 5)), np.zeros((4, 5)), -1)
    with pytest.raises(nk.TooLargeError, match="5,000 disparities"):
        nk.stereo(np.zeros((1, 5000)), np.zeros((1, 5000)), 9999)


@pytest.mark.parametrize(("name", "most"), [("tsukuba", 2.15), ("teddy", 5.4)])
def test_few_pixels_are_bad_on_real_pairs(data, name, most):
    pair = stereo_pairs.pair(data, name)
    assert pair.bad(nk.stereo(pair.left, pair.right, pair.labels - 1).disparity) < most


def test_the_command_and_the_pipeline_write_the_same_disparities(cli, square, tmp_path):
    left, right, pfm, mask = (tmp_path / name for name in ("l.png", "r.png", "d.pfm", "o.png"))
    Image.fromarray(square[0]).save(left)
    Image.fromarray(square[1]).save(right)
    status, out, _ = cli("stereo", left, right, "--out", pfm, "--occlusions", mask, "--json")
    field = nk.stereo(left, right)
    assert (status, json.loads(out)["size"]) == (0, [90, 60])
    assert np.array_equal(np.asarray(Image.open(mask)) == 0, field.valid)
    example = Path(__file__).parents[3] / "examples/pipelines/stereo.toml"
    assert cli("run", example, f"left={left}", f"right={right}", "--out", tmp_path)[0] == 0
    for path in pfm, tmp_path / "disparity.pfm":
        assert np.array_equal(nk.Field.read(path).disparity, field.disparity)
    assert "is an input" in cli("stereo", left, right, "--out", left)[2]
