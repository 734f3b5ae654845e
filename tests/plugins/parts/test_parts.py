import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nearkin as nk
from examples import find_parts as example
from nearkin_plugins.parts.appearance import Appearance, _planes

ROOT = Path(__file__).parents[3]
BOXES = {name: example.BOXES[name] for name in ("rear wheel", "tank", "engine", "front wheel")}
CENTRES = np.array(list(BOXES.values())).reshape(-1, 2, 2).mean(axis=1) - 0.5


@pytest.fixture(scope="module")
def photo():
    return example.motorcycle()


@pytest.fixture(scope="module")
def model(photo):
    return nk.PartModel(photo, BOXES)


def test_the_scan_is_the_normalised_correlation(level, model):
    looks = Appearance(model.pictures[1], 70 + 42j, 0.5)
    grey = np.random.default_rng(0).random((30, 70), np.float32)
    scores, turns = looks.correlations(grey, nk.Context())
    planes = np.pad(_planes(grey), ((0, 0), (12, 12), (12, 12)), "edge")
    for y, x in [(0, 0), (15, 31), (15, 32), (29, 69)]:
        seen = planes[:, y + looks.taps.imag.astype(int), x + looks.taps.real.astype(int)]
        wanted = [
            sum(np.corrcoef(a[taps], b[taps])[0, 1] for a, b in zip(seen, looks.weights))
            for taps in map(slice, looks.starts, looks.starts[1:])
        ]
        assert (scores[y, x], turns[y, x]) == pytest.approx(
            (max(wanted), np.argmax(wanted)), abs=0.01
        )


def test_the_example_is_found_in_itself(model, photo):
    found = model.find(photo)
    assert found.score > 0.98 and found.names == tuple(BOXES)
    assert np.allclose(found.centres, CENTRES, atol=0.2)
    assert np.allclose(found.corners[0, [0, 2]].ravel() + 0.5, BOXES["rear wheel"], atol=0.5)


def test_a_turned_shrunken_dim_copy_is_found(model, photo):
    smaller = photo.resize((297, 200)).transpose(Image.Transpose.ROTATE_270)
    found = model.find(np.asarray(smaller.convert("L")) * 1e-3 + 0.2)
    assert found.score > 0.9
    assert np.allclose(found.angles, np.pi / 2, atol=0.03)
    assert np.allclose(found.scales, 0.8, atol=0.02)


def test_a_hidden_part_is_left_out(model, photo):
    hidden = np.array(photo)
    hidden[120:, 240:] = 90
    found = model.find(hidden)
    assert found.found.tolist() == [True, True, True, False]
    assert np.isnan(found.centres[3]).all() and np.isnan(found.corners[3]).all()
    assert np.allclose(found.centres[:3], CENTRES[:3], atol=1)


def test_the_layout_overrules_a_better_looking_stray(model, photo):
    scene = np.array(photo.crop((0, 0, 480, 250)))
    tank = scene[70:120, 164:242]
    scene[20:70, 390:468] = tank
    tank[:] = (tank + np.random.default_rng(0).normal(0, 40, tank.shape)).clip(0, 255)
    assert np.allclose(model.find(scene).centres, CENTRES, atol=1)


def test_the_example_tells_whole_from_scattered(tmp_path, capsys):
    example.main([str(tmp_path / "parts.png"), "--scenes", "3"])
    assert capsys.readouterr().out.endswith("composed scenes: 1.000\n")
    assert Image.open(tmp_path / "parts.png").width == 1200
    assert example.roc([3, 1], [2, 1])[2] == 0.625


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (2, 300), (90, 90)])
def test_a_blank_or_tiny_photo_has_no_parts(model, shape):
    found = model.find(np.zeros(shape))
    assert not found.found.any() and found.score < 0.25
    assert found.draw().mode == "RGB"


def test_saving_pickling_threads_and_solvers_change_nothing(model, photo, tmp_path):
    model.save(tmp_path / "model.nk")
    scene = photo.rotate(20)
    wanted = model.find(scene, threads=1, max_angle=30)
    for again, solver in (
        (nk.load(tmp_path / "model.nk"), "gbp"),
        (pickle.loads(pickle.dumps(model)), "auto"),
    ):
        found = again.find(scene, threads=3, max_angle=30, solver=solver)
        assert np.array_equal(found.corners, wanted.corners)


def test_a_model_saved_by_the_first_release_still_opens(photo):
    found = nk.load(ROOT / "tests/fixtures/part_model.nk").find(photo, max_angle=0)
    assert found.score > 0.95


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([[0, 0, 20, 20]], "2 to 32 parts"),
        ([[0, 0, 20, 20], [50, 50, 20, 20]], "box 1 is"),
        ([[0, 0, 20, 20], [0, 0, 300, 9]], "12 to 1"),
        ({"a": [0, 0, 20, 20], "b": [350, 0, 400, 50]}, "box 'b' .* 371 wide"),
    ],
)
def test_bad_boxes_are_named(photo, boxes, message):
    with pytest.raises(nk.InputError, match=message):
        nk.PartModel(photo, boxes)


def test_the_pipeline_finds_the_motorcycle_in_the_other_view(cli, photos, tmp_path):
    views = f"example={photos / 'motorcycle_left.png'}", f"scene={photos / 'motorcycle_right.png'}"
    assert cli("run", ROOT / "examples/pipelines/parts.toml", *views, "--out", tmp_path)[0] == 0
    found = json.loads((tmp_path / "parts.json").read_text())
    moved = 2 * CENTRES - found["centres"]
    assert found["score"] > 0.85
    assert np.allclose(moved, (48, 0), atol=8)
