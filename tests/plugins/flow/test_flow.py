import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin as nk
from nearkin.io.images import as_image
from nearkin.testing.motion import scene
from nearkin_plugins.flow import refinement


def errors(field, truth):
    return np.linalg.norm(field.offsets - truth, axis=2)


@settings(max_examples=8)
@given(st.floats(-6, 6), st.floats(-6, 6), st.sampled_from([1, 3]))
def test_a_shift_is_found_to_a_twentieth_of_a_pixel(level, dx, dy, channels):
    field = nk.flow(scene(70, 90)[..., :channels], scene(70, 90, dx, dy)[..., :channels])
    assert np.median(errors(field, (dx, dy))) < 0.05


def test_tiles_leave_no_seams(level):
    a, b = np.float32(scene(270, 370)), np.float32(scene(270, 370, 0.4, -0.3))
    start = np.zeros((270, 370, 2), np.float32)
    flow = refinement.refine(a, b, start, 1.0, 3, nk.Context())
    assert np.abs(flow - (0.4, -0.3))[4:-4, 4:-4].max() < 0.1


def test_an_object_moves_far_and_what_it_hides_is_not_valid(photos):
    background = as_image(photos / "coffee.png")[100:300, 150:410]
    thing = as_image(photos / "astronaut.png")[80:140, 190:250]
    a, b = background.copy(), background.copy()
    a[50:110, 40:100], b[70:130, 75:135] = thing, thing
    truth = np.zeros((200, 260, 2))
    truth[50:110, 40:100] = 35, 20
    field = nk.flow(a, np.uint8(b * 0.85))
    assert np.median(errors(field, truth)[50:110, 40:100]) < 0.1
    assert np.mean(errors(field, truth) > 1) < 0.09
    assert field.valid[75:125, 105:130].mean() < 0.2 < 0.8 < field.valid.mean()


@pytest.mark.parametrize(("name", "most"), [("RubberWhale", 0.13), ("Urban2", 0.42)])
def test_middlebury(data, name, most):
    folder = data / "flow" / name
    truth = nk.Field.read(folder / "flow10.flo")
    field = nk.flow(folder / "frame10.png", folder / "frame11.png")
    assert errors(field, truth.offsets)[truth.valid].mean() < most


@pytest.mark.parametrize(
    "form",
    [
        lambda f: f * 1e300,
        lambda f: f / 255 + 1e9,
        lambda f: np.float16(f),
        lambda f: np.float32(f * 1e-42),
        lambda f: np.where(np.arange(f.size).reshape(f.shape) == 0, 1e30, f),
        lambda f: f[..., 0] > 128,
        lambda f: np.dstack([f, f[..., :1] * 0]),
        lambda f: np.asfortranarray(np.tile(f, 7)),
    ],
)
def test_any_form_of_frame_works(form):
    field = nk.flow(form(scene(50, 60)), form(scene(50, 60, 2, -1)))
    assert np.median(errors(field, (2, -1))) < 0.05


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 2), (6, 7), (33, 35)])
@pytest.mark.parametrize("options", [{}, {"smoothness": 1e-3, "warps": 20}, {"smoothness": 1e3}])
def test_unrelated_noise_gives_a_finite_flow(level, shape, options):
    a, b = np.random.default_rng(0).random((2, *shape))
    assert np.abs(nk.flow(a, b, **options).offsets).max() < 1000


def test_frames_of_two_sizes_are_refused():
    with pytest.raises(nk.InputError, match="wanted one size"):
        nk.flow(np.ones((9, 9)), np.ones((9, 10)))


def test_a_still_scene_with_blank_areas_does_not_move():
    frame = np.pad(scene(40, 50), [(10, 90), (120, 30), (0, 0)])
    field = nk.flow(frame, frame)
    assert np.abs(field.offsets).max() < 1e-3
    assert field.valid.all()
