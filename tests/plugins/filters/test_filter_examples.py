"""The example pipelines and the commands give what the functions give."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nearkin as nk
from nearkin.io.images import as_image

EXAMPLES = Path(__file__).parents[3] / "examples" / "pipelines"


@pytest.fixture(autouse=True)
def folder(tmp_path, photos, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo = as_image(photos / "coffee.png")[::4, ::4]
    Image.fromarray(photo[:96, :128]).save("a.png")
    Image.fromarray(photo[2:98, 3:131]).save("b.png")
    Image.fromarray(photo[:96:4, :128:4, 0]).save("small.png")


def labelled(**given):
    return nk.infer(nk.DenseCRF.from_image("a.png", **given)).labels


@pytest.mark.parametrize(
    ("name", "inputs", "output", "expected"),
    [
        ("bilateral", ["photo=a.png"], "smooth.png", lambda: nk.bilateral("a.png", 8, 24)),
        (
            "upsample",
            ["map=small.png", "photo=a.png"],
            "large.png",
            lambda: nk.bilateral("small.png", guide="a.png"),
        ),
        ("denoise", ["photo=a.png"], "clean.png", lambda: nk.nl_means("a.png")),
        (
            "crf",
            ["photo=a.png", "probabilities=small.png"],
            "labels.png",
            lambda: 255 * labelled(probabilities="small.png"),
        ),
        ("flow", ["a=a.png", "b=b.png"], "flow.png", lambda: nk.flow("a.png", "b.png").draw()),
    ],
)
def test_example_pipeline(cli, name, inputs, output, expected):
    status, _, errors = cli("run", EXAMPLES / f"{name}.toml", *inputs, "--out", "out")
    assert status == 0, errors
    np.testing.assert_array_equal(as_image(Path("out", output)), expected())


def test_the_pipeline_for_scattered_points(cli):
    np.save("values.npy", [1.0, 3.0, 7.0])
    np.save("positions.npy", [[0.0], [0.0], [50.0]])
    inputs = "values=values.npy", "positions=positions.npy"
    assert cli("run", EXAMPLES / "gaussian_filter.toml", *inputs, "--out", "out")[0] == 0
    np.testing.assert_allclose(np.load("out/means.npy"), [2, 2, 7], atol=1e-5)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("bilateral a.png --sigma-space 5", lambda: nk.bilateral("a.png", 5)),
        ("bilateral small.png --guide a.png", lambda: nk.bilateral("small.png", guide="a.png")),
        ("nl-means a.png --sigma 9", lambda: nk.nl_means("a.png", 9)),
        ("nl-means a.png --method gkdtree", lambda: nk.nl_means("a.png", method="gkdtree")),
        ("crf a.png --probabilities small.png", lambda: 255 * labelled(probabilities="small.png")),
    ],
)
def test_command(cli, words, expected):
    status, _, errors = cli(*words.split(), "--out", "out.png")
    assert status == 0, errors
    np.testing.assert_array_equal(as_image("out.png"), expected())
    status, _, errors = cli(*words.split(), "--out", "a.png")
    assert status != 0
    assert "is an input" in errors


def test_the_crf_command_answers_in_the_painted_colours(cli):
    painted = np.zeros((96, 128, 3), np.uint8)
    painted[:20], painted[-20:] = (255, 0, 0), (0, 90, 0)
    Image.fromarray(painted).save("painted.png")
    assert cli("crf", "a.png", "--labels", "painted.png", "--out", "out.png")[0] == 0
    colours = np.unique(as_image("out.png").reshape(-1, 3), axis=0)
    assert colours.tolist() == [[0, 90, 0], [255, 0, 0]]


def test_the_flow_command_writes_each_format(cli):
    status, out, _ = cli("flow", "a.png", "b.png", "--out", "f.flo", "--out", "f.npy", "--json")
    assert status == 0
    assert json.loads(out)["mean motion"] == pytest.approx(np.hypot(2, 3), abs=0.1)
    np.testing.assert_array_equal(nk.Field.read("f.flo").offsets, np.load("f.npy"))
