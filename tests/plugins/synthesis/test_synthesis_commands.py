from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import nearkin as nk
from nearkin.io.images import as_image

PIPELINES = Path(__file__).parents[3] / "examples" / "pipelines"


@pytest.fixture(autouse=True)
def files(cat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exif = Image.Exif()
    exif[0x010F] = "a camera"
    Image.fromarray(cat).save("a.jpg", exif=exif)
    Image.fromarray(cat[:, ::-1]).save("b.png")
    Image.fromarray(np.pad(np.ones((20, 21), bool), ((40, 40), (65, 65)))).save("mask.png")


def test_inpaint_agrees_with_python_and_keeps_the_exif(cli):
    flags = "--out filled.png --grow 2 --method patchmatch --rounds 1 --seed 3"
    assert cli("inpaint", "a.jpg", "mask.png", *flags.split())[0] == 0
    expected = nk.inpaint("a.jpg", "mask.png", grow=2, method="patchmatch", rounds=1, seed=3)
    assert np.array_equal(as_image("filled.png"), expected)
    assert Image.open("filled.png").getexif()[0x010F] == "a camera"


def test_retarget_agrees_with_python(cli):
    assert (
        cli(*["retarget", "a.jpg", "--width", "120", "--protect", "mask.png", "--out", "c.png"])[0]
        == 0
    )
    assert np.array_equal(as_image("c.png"), nk.retarget("a.jpg", width=120, protect="mask.png"))


@pytest.mark.parametrize("out", ["m.gif", "m.webp", "m.png"])
def test_morph_writes_an_animation(cli, out):
    assert cli("morph", "a.jpg", "b.png", "--frames", 4, "--out", out)[0] == 0
    assert Image.open(out).n_frames == 4


def test_morph_writes_a_file_for_each_frame(cli):
    assert cli("morph", "a.jpg", "b.png", "--frames", 3, "--out", "m/{name}.png")[0] == 0
    assert np.array_equal(as_image("m/2.png"), as_image("b.png"))


@pytest.mark.parametrize(
    "line",
    [
        "inpaint a.jpg mask.png --out mask.png",
        "retarget b.png --width 99 --out b.png",
        "morph a.jpg b.png --frames 2 --out b.png",
    ],
)
def test_no_command_overwrites_an_input(cli, line):
    status, _, message = cli(*line.split())
    assert status != 0
    assert "is an input" in message


@pytest.mark.parametrize(
    ("name", "inputs", "output", "width"),
    [
        ("inpaint", "photo=a.jpg mask=mask.png", "filled.png", 151),
        ("retarget", "photo=a.jpg", "narrow.png", 400),
        ("morph", "first=a.jpg last=b.png", "frames/7.png", 151),
        ("patches", "a=a.jpg b=b.png", "rebuilt.png", 151),
    ],
)
def test_the_example_pipelines_run(cli, name, inputs, output, width):
    status, _, message = cli("run", PIPELINES / f"{name}.toml", *inputs.split(), "--out", "out")
    assert status == 0, message
    assert as_image(Path("out", output)).shape == (100, width, 3)


def test_a_fade_from_dark_16_bits_does_not_flash(cli, cat):
    for name, gain in (("dark.png", 16), ("light.png", 257)):
        Image.fromarray(cat[..., 0].astype(np.uint16) * gain).save(name)
    cli("morph", "dark.png", "light.png", "--frames", 3, "--out", "m.png")
    means = [np.mean(frame) for frame in ImageSequence.Iterator(Image.open("m.png"))]
    assert means[0] < means[1] < means[2]


def test_a_wrong_output_name_is_refused_before_any_work(cli):
    assert "such as result.png" in cli("inpaint", "missing.png", "mask.png", "--out", "filled")[2]
