import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import nearkin as nk
from nearkin.io.images import as_image
from nearkin_plugins.synthesis import masks


def box(shape, rows, columns):
    mask = np.zeros(shape[:2], bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


def texture_kept(filled, photo, hole):
    new, old = (np.abs(ndimage.laplace(x.astype(float)))[hole].mean() for x in (filled, photo))
    return new / old


@pytest.mark.parametrize("name", ["grass.png", "gravel.png"])
def test_texture_is_kept(level, photos, name):
    photo = as_image(photos / name)[:256, :256]
    hole = box(photo.shape, (90, 160), (100, 170))
    assert 0.8 < texture_kept(nk.inpaint(photo, hole), photo, hole) < 1.2


def test_a_large_hole_is_sharp_and_alike_on_any_threads(photos):
    photo = np.tile(as_image(photos / "grass.png"), (2, 2))
    hole = box(photo.shape, (300, 700), (350, 700))
    filled = nk.inpaint(photo, hole, threads=1)
    assert 0.8 < texture_kept(filled, photo, hole) < 1.2
    assert np.array_equal(filled, nk.inpaint(photo, hole, threads=3))


@pytest.mark.parametrize("method", ["auto", "patchmatch", "kdpatch", "exact"])
def test_an_edge_is_continued_by_any_solver(method):
    y, x = np.indices((110, 110))
    photo = np.where(2 * y > x + 55, 200, 40).astype(np.uint8)
    hole = box(photo.shape, (35, 75), (35, 75))
    context = nk.Context()
    errors = np.abs(nk.inpaint(photo, hole, method=method, context=context) - photo.astype(int))
    assert (errors[hole] > 30).mean() < 0.04
    assert context.methods == {("field_solvers", method.replace("auto", "patchmatch"))}


def test_a_scratch_that_touches_a_large_hole_is_mended_too(photos):
    photo = as_image(photos / "brick.png")
    scratch = box(photo.shape, (250, 252), (220, 500))
    filled = nk.inpaint(photo, scratch | box(photo.shape, (180, 320), (80, 220)))
    assert np.abs(filled - photo.astype(int))[scratch].mean() < 4


FORMS = {
    "grey": lambda x: x[..., 0],
    "one channel": lambda x: x[..., :1],
    "alpha": lambda x: np.dstack([x, np.full_like(x[..., 0], 255)]),
    "deep": lambda x: x * np.uint16(257),
    "unit": lambda x: x / np.float32(255),
    "huge": lambda x: x * -1e300,
    "far": lambda x: x + 1e12,
    "bands": lambda x: np.tile(x, 3),
    "strided": np.asfortranarray,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_format_is_kept_and_the_contents_of_the_hole_do_not_matter(cat, form):
    photo, hole = FORMS[form](cat), box(cat.shape, (70, 100), (0, 30))
    spoiled = photo.copy()
    spoiled[hole] = 0
    filled = nk.inpaint(photo, hole)
    assert (filled.shape, filled.dtype) == (photo.shape, photo.dtype)
    assert np.array_equal(filled[~hole], photo[~hole])
    assert np.array_equal(filled, nk.inpaint(spoiled, hole.astype(np.uint8) * 255))
    assert np.abs(filled[hole] - photo[hole].astype(float)).mean() < 0.15 * np.ptp(photo)


@given(st.integers(0, 999), st.sampled_from([0.02, 0.5, 0.98]), st.sampled_from([1, 3, 30]))
def test_any_mask_on_any_size_is_filled_from_what_is_known(seed, share, grain):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 8, 40, 90], 2)
    hole = np.kron(rng.random(shape) < share, np.ones((grain, grain), bool))[: shape[0], : shape[1]]
    hole[0, 0] = False
    assert (nk.inpaint(np.where(hole, 255, 90).astype(np.uint8), hole) == 90).all()


def test_stripes_that_leave_no_whole_patch_are_interpolated(cat):
    hole = np.indices(cat.shape[:2])[0] % 2 == 1
    assert np.abs(nk.inpaint(cat, hole) - cat.astype(int))[hole].mean() < 10


def test_an_empty_mask_gives_a_copy(cat):
    for photo in (cat, cat[:0]):
        filled = nk.inpaint(photo, np.zeros(photo.shape[:2]), grow=3)
        assert np.array_equal(filled, photo)
        assert not np.shares_memory(filled, photo)


def test_grow_takes_in_a_halo():
    photo = np.where(box((60, 60), (18, 42), (18, 42)), 255, 50).astype(np.uint8)
    hole = box(photo.shape, (20, 40), (20, 40))
    assert (nk.inpaint(photo, hole, grow=2) == 50).all()
    assert nk.inpaint(photo, hole, grow=1).max() == 255


def test_only_the_source_is_copied():
    photo = np.full((80, 400), 128, np.uint8)
    source, hole = box(photo.shape, (0, 80), (330, 400)), box(photo.shape, (20, 60), (20, 60))
    photo[source] = np.random.default_rng(0).integers(100, 156, source.sum())
    assert nk.inpaint(photo, hole)[hole].std() == 0
    assert nk.inpaint(photo, hole, source=source)[hole].std() > 8


HOLE = box((30, 30), (5, 9), (5, 9))


@pytest.mark.parametrize(
    ("mask", "arguments", "message"),
    [
        (np.ones((30, 30)), {}, "whole image"),
        (HOLE, {"grow": 10**12}, "whole image"),
        (HOLE[1:], {}, "mask has shape"),
        (HOLE, {"grow": -1}, "grow"),
        (HOLE, {"source": HOLE}, "source"),
        (HOLE, {"patch_size": 4}, "odd"),
        (HOLE, {"method": "patchmach"}, "patchmatch"),
        (HOLE, {"grwo": 1}, "grwo"),
    ],
)
def test_bad_arguments_are_named(mask, arguments, message):
    with pytest.raises(nk.InputError, match=message):
        nk.inpaint(np.zeros((30, 30)), mask, **arguments)


def test_a_slanting_wire_is_removed_piece_by_piece(photos):
    photo = as_image(photos / "rocket.jpg")
    y, x = np.indices(photo.shape[:2])
    wire = np.abs(3 * y - 2 * x) < 12
    pieces = masks.groups(wire, 48)
    assert sum(piece.width * piece.height for piece in pieces) < wire.size / 3
    assert (
        np.abs(nk.inpaint(photo | wire[..., None] * np.uint8(255), wire) - photo.astype(int))[
            wire
        ].mean()
        < 8
    )


def test_gaps_may_be_nan_but_only_under_the_mask():
    depth = np.random.default_rng(0).random(HOLE.shape, np.float32)
    gappy = np.where(HOLE, np.nan, depth)
    assert np.array_equal(nk.inpaint(gappy, np.isnan(gappy)), nk.inpaint(depth, HOLE))
    assert np.array_equal(np.isnan(gappy), HOLE)
    gappy[0, 0] = np.inf
    with pytest.raises(nk.InputError, match="inf in row 0"):
        nk.inpaint(gappy, HOLE)
