import numpy as np
import pytest
from PIL import Image

import nearkin as nk


def ball():
    y, x = np.indices((80, 160))
    return np.where(np.hypot(y - 40, x - 60) < 18, 220, 30).astype(np.uint8)


@pytest.mark.parametrize("size", [{"width": 90}, {"width": 220}, {"height": 60, "width": 120}])
def test_a_ball_keeps_its_size(size):
    result = nk.retarget(ball(), **size)
    assert result.shape == (size.get("height", 80), size["width"])
    for axis in (0, 1):
        assert (result > 125).any(axis=axis).sum() == pytest.approx(35, abs=2)


@pytest.mark.parametrize("method", ["auto", "kdpatch"])
def test_every_patch_has_a_match_both_ways_unlike_after_a_squeeze(cat, method):
    def dissimilarity(result):
        return sum(nk.match_patches(*pair).costs.mean() for pair in ((cat, result), (result, cat)))

    squeezed = np.asarray(Image.fromarray(cat).resize((100, 100), Image.LANCZOS))
    assert dissimilarity(nk.retarget(cat, width=100, method=method)) < 0.9 * dissimilarity(squeezed)


@pytest.mark.parametrize("size", [{"width": 90, "height": 70}, {"width": 200}])
def test_protected_pixels_appear_unchanged(cat, size):
    photo, protect = cat / 7, np.zeros(cat.shape[:2], bool)
    protect[20:60, 40:85] = True
    result = nk.retarget(photo, protect=protect, **size)
    windows = np.lib.stride_tricks.sliding_window_view(result[..., 0], (40, 45))
    assert (windows == photo[20:60, 40:85, 0]).all(axis=(2, 3)).sum() == 1
    assert np.array_equal(result, nk.retarget(photo, protect=protect, threads=3, **size))


@pytest.mark.parametrize("width", [None, 100])
def test_removed_pixels_do_not_appear(width):
    assert (nk.retarget(ball(), width=width, remove=ball() > 125) == 30).all()


@pytest.mark.parametrize(
    ("old", "new"), [((7, 7), (7, 100)), ((7, 112), (9, 7)), ((300, 8), (299, 7))]
)
def test_extreme_shapes_are_drawn_in_full(old, new):
    assert (nk.retarget(np.full(old, 9, np.uint8), height=new[0], width=new[1]) == 9).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": 0}, "width"),
        ({"height": 50.5}, "height"),
        ({"width": 10**9}, "limit"),
        ({"width": 30, "protect": ball() > 125}, "protect spans 35"),
        ({"remove": np.ones((80, 160))}, "whole image"),
    ],
)
def test_bad_retargeting_arguments_are_named(arguments, message):
    with pytest.raises(nk.InputError, match=message):
        nk.retarget(ball(), **arguments)


@pytest.mark.parametrize("method", ["auto", "kdpatch", "exact"])
def test_a_morph_follows_a_shift_instead_of_fading(cat, method):
    views = [cat[:, shift : shift + 130] for shift in (0, 3, 6, 9, 12)]
    frames = nk.morph(views[0], views[-1], frames=5, method=method)
    assert np.array_equal(frames[0], views[0])
    assert np.array_equal(frames[-1], views[-1])
    fade = np.abs(views[0] / 2 + views[-1] / 2 - views[2]).mean()
    for frame, view in zip(frames, views, strict=True):
        assert np.abs(frame - view.astype(int)).mean() < fade / 4


def test_unrelated_photos_change_gradually_and_alike_on_any_threads(cat):
    frames = np.array(nk.morph(cat, ball(), frames=12, threads=1), int)
    steps = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2, 3))
    assert steps.max() < 1.6 * steps.mean()
    assert np.array_equal(frames, nk.morph(cat, ball(), frames=12, threads=3))


@pytest.mark.parametrize(
    ("shape", "dtype", "white"),
    [((1, 1), np.uint8, 255), ((20, 30, 4), np.uint16, 65535), ((5, 40, 3), np.float32, 1)],
)
def test_frames_take_the_format_of_the_first_photo(shape, dtype, white):
    frames = nk.morph(np.full(shape, white, dtype), np.zeros((9, 9, 3), np.float16), frames=3)
    assert {(frame.shape, frame.dtype.type) for frame in frames} == {(shape, dtype)}
    assert [frame.flat[0] / white for frame in frames] == pytest.approx([1, 0.5, 0], abs=0.01)


def test_bad_morphing_arguments_are_named(cat):
    with pytest.raises(nk.InputError, match="frames is 1"):
        nk.morph(cat, cat, frames=1)
    with pytest.raises(nk.InputError, match="some pixels"):
        nk.morph(cat, cat[:0])
