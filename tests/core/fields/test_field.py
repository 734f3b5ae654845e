import pickle
import struct

import numpy as np
import pytest
from PIL import Image

import nearkin as nk

OFFSETS = np.random.default_rng(0).normal(0, 3, (5, 7, 2)).astype(np.float32)


def with_a_gap():
    costs = np.ones((5, 7))
    costs[1, 2] = np.inf
    return nk.Field(OFFSETS, costs)


def test_a_field_is_read_only_and_pickles():
    field = pickle.loads(pickle.dumps(with_a_gap()))
    assert field.valid.sum() == 34
    assert not field.offsets.flags.writeable
    assert len(repr(field)) < 100


def test_flo_has_the_middlebury_layout_and_keeps_unknowns(tmp_path):
    with_a_gap().save(tmp_path / "a.flo")
    content = (tmp_path / "a.flo").read_bytes()
    assert struct.unpack("<fii2f", content[:20]) == (202021.25, 7, 5, *OFFSETS[0, 0])
    field = nk.Field.read(tmp_path / "a.flo")
    assert np.array_equal(field.valid, with_a_gap().valid)
    assert np.array_equal(field.offsets[field.valid], OFFSETS[field.valid])


def test_pfm_keeps_disparities(tmp_path):
    nk.Field.from_disparity(OFFSETS[..., 0]).save(tmp_path / "a.pfm")
    assert np.array_equal(nk.Field.read(tmp_path / "a.pfm").disparity, OFFSETS[..., 0])


def test_published_flow_is_read(data):
    field = nk.Field.read(data / "flow" / "RubberWhale" / "flow10.flo")
    assert field.offsets.shape == (388, 584, 2)
    assert 0.9 < field.valid.mean() < 1
    assert 2 < np.abs(field.offsets).max() < 6


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.flo", b""),
        ("a.flo", b"GIF89a" + bytes(20)),
        ("a.flo", b"PIEH" + struct.pack("<ii", 2, 2) + bytes(31)),
        ("a.flo", b"PIEH" + struct.pack("<ii", 2**30, 2**30)),
        ("a.flo", b"PIEH" + struct.pack("<ii", 2**30, 0)),
        ("a.flo", b"PIEH" + struct.pack("<ii", -1, -1) + bytes(8)),
        ("a.pfm", b"Pf\n999999999 0\n-1.0\n"),
        ("a.pfm", b"Pf\n99999 99999\n-1.0\n"),
        ("a.pfm", b"Pf\n3 3\n-1.0\n1234"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(nk.FormatError, match=name):
        nk.Field.read(tmp_path / name)


def test_cross_check_keeps_the_round_trips():
    back = np.full((4, 6, 2), (-2, 0))
    back[1, 3] = 0, 0
    checked = nk.Field(np.full((4, 6, 2), (2, 0))).cross_check(nk.Field(back))
    expected = np.tile(np.arange(6) < 4, (4, 1))
    expected[1, 1] = False
    assert np.array_equal(checked.valid, expected)


def test_the_wheel_shows_direction_as_hue(tmp_path):
    field = nk.Field([[(4, 0), (-4, 0), (0, 0), (1, 1)]], [[0, 0, 0, np.inf]])
    colours = [(255, 0, 0), (0, 255, 255), (255, 255, 255), (0, 0, 0)]
    assert np.allclose(np.asarray(field.draw(scale=4))[0], colours, atol=4)
    field.save(tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").size == (4, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"patch_size": 4}, "odd"),
        ({"patch_size": 0}, "patch_size"),
        ({"patch_size": 2001}, "limit"),
        ({"k": 0}, "k is 0"),
        ({"k": 10**6}, "limit"),
        ({"search_range": (1, 2, 3)}, "search_range"),
        ({"exclusion_radius": -1}, "exclusion_radius"),
        ({"target_mask": np.ones((3, 3))}, "target_mask"),
        ({"start": np.zeros((9, 9))}, "start"),
        ({"start": np.full((9, 9, 2), np.nan)}, "nan"),
        ({"method": "patchmatch", "round": 3}, "rounds"),
    ],
)
def test_a_bad_patch_problem_names_its_argument(arguments, message):
    with pytest.raises(nk.InputError, match=message):
        nk.match_patches(np.zeros((9, 9)), np.zeros((9, 9)), **arguments)


def test_photos_of_unlike_formats_are_compared_in_the_units_of_the_first():
    photo = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    opaque = np.dstack([photo, np.full((12, 12), 255, np.uint8)])
    for other in (photo / 255, photo * np.uint16(257), opaque):
        assert nk.match_patches(photo, other).costs.max() < 0.01
