import itertools
import json
import pickle
import types

import numpy as np
import pytest
from PIL import Image

import nearkin as nk
from nearkin import registry, testing
from nearkin_plugins.two_view.compare import corner_error


@pytest.fixture(scope="module")
def pair(photos):
    return photos / "motorcycle_left.png", photos / "motorcycle_right.png"


def test_the_motorcycle_matches_agree_with_its_true_disparity(pair, photos, level):
    result = nk.match_images(*pair)
    truth = np.load(photos / "motorcycle_disp.npz")["arr_0"]
    x, y = np.rint(result.points_a).astype(int).T
    known = np.isfinite(truth[y, x])
    errors = abs(result.points_a[:, 0] - result.points_b[:, 0] - truth[y, x])[known]
    assert len(result) > 900
    assert np.mean(errors < 2) > 0.9
    assert result.methods == {"extractor": "sift", "matcher": "ratio", "verifier": "poselib"}
    np.testing.assert_array_equal(result.matches.b.points[result.pairs[:, 1]], result.points_b)


def test_paths_arrays_features_and_threads_give_one_result(pair):
    first = pickle.loads(pickle.dumps(nk.match_images(*pair, threads=1)))
    second = nk.match_images(nk.extract_features(pair[0]), Image.open(pair[1]), threads=3)
    np.testing.assert_array_equal(first.matrix, second.matrix)
    assert first.draw().size == second.draw().size == (2 * 741 + 8, 500)
    assert first._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("model", ["homography", "fundamental"])
def test_unrelated_photos_give_no_match(photos, model):
    names = "motorcycle_left.png", "coffee.png", "brick.png", "astronaut.png", "gravel.png"
    for a, b in itertools.combinations([nk.extract_features(photos / name) for name in names], 2):
        result = nk.match_images(a, b, model)
        assert (result.matrix, len(result)) == (None, 0)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (3, 500), (100, 100, 3)])
def test_blank_and_tiny_images_give_no_match(shape):
    result = nk.match_images(np.zeros(shape), np.zeros(shape, np.uint8))
    assert (result.matrix, result.points_a.shape, result.draw().mode) == (None, (0, 2), "RGB")


@pytest.mark.parametrize("sequence", ["bikes", "boat", "graf", "leuven"])
def test_oxford_homographies_are_found(data, sequence):
    folder = data / "oxford_affine" / sequence
    found = nk.match_images(folder / "img1.png", folder / "img2.png", "homography").matrix
    size = Image.open(folder / "img1.png").size
    assert corner_error(found, np.loadtxt(folder / "H1to2p"), *size) < 1.5


def test_a_matcher_of_images_takes_the_extractors_place(pair):
    def run(problem, options, context):
        a, b = (nk.extract_features(image, context=context) for image in problem.images)
        return nk.match_descriptors(a, b, context=context)

    plugin = types.SimpleNamespace(
        nearkin_matchers=nk.hookimpl(lambda: [nk.ImageMatcher("own", run)])
    )
    with registry.isolated(plugin):
        result = nk.match_images(*pair, matcher="own")
        assert (result.methods["extractor"], len(result) > 900) == ("", True)
        testing.check("matchers", "own")
        with pytest.raises(nk.InputError, match="needs the two images"):
            nk.match_images(result.matches.a, pair[1], matcher="own")


def test_a_wrong_name_is_refused_before_the_photos_are_read():
    for role in ("extractor", "matcher", "verifier"):
        with pytest.raises(nk.InputError, match=f"not among the {role}s"):
            nk.match_images("absent.png", "absent.png", **{role: "nonsense"})


def test_the_command_reports_and_draws(pair, tmp_path, cli):
    (camera := tmp_path / "K.txt").write_text("995 0 311\n0 995 255\n0 0 1\n")
    outputs = "--out", tmp_path / "m.jpg", "--out", tmp_path / "m.json"
    flags = "--model", "essential", "--camera", camera, "--extractor.max-features", 800, "--json"
    status, text, _ = cli("match", *pair, *outputs, *flags)
    report = json.loads(text)
    assert (status, report["result"], report["keypoints"]) == (0, "match", [800, 800])
    assert report["translation"][0] < -0.99
    assert len(json.loads((tmp_path / "m.json").read_text())["points_a"]) == report["inliers"]
    assert Image.open(tmp_path / "m.jpg").height == 500
    assert (
        "is an input" in cli("match", tmp_path / "m.jpg", pair[1], "--out", tmp_path / "m.jpg")[2]
    )


def test_compare_reports_each_combination(pair, tmp_path, cli):
    photo = Image.open(pair[0])
    photo.crop((200, 100, 400, 260)).save(tmp_path / "a 1.png")
    photo.crop((208, 104, 408, 264)).save(tmp_path / "b.png")
    (tmp_path / "h.txt").write_text("1 0 -8\n0 1 -4\n0 0 1")
    (tmp_path / "pairs.csv").write_text(
        "My pairs\nleft,right,truth\n\na 1.png,b.png,h.txt\nb.png,b.png\n"
    )
    extractors = "--extractor", "sift", "--extractor", "dense_sift"
    report = json.loads(cli("compare", tmp_path / "pairs.csv", *extractors, "--json")[1])
    assert [row["extractor"] for row in report["summary"]] == ["sift", "dense_sift"]
    assert report["summary"][0]["matched"] == "2/2"
    assert report["pairs"][0]["error"] < 0.2


@pytest.mark.parametrize("extractor", ["sift", "surf"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: (pixels - pixels.mean()) / pixels.std(),
        lambda pixels: pixels / 127.5 - 1,
        lambda pixels: pixels * np.uint16(4),
        lambda pixels: pixels * np.uint16(32),
        lambda pixels: pixels * np.uint16(8) + np.uint16(20_000),
    ],
    ids=["standardised", "signed", "10 bits", "13 bits", "thermal"],
)
def test_photos_with_no_known_white_match_as_bytes_do(pair, convert, extractor):
    a, b = (np.asarray(Image.open(path))[100:300, 200:500] for path in pair)
    usual = len(nk.match_images(a, b, extractor=extractor))
    assert len(nk.match_images(convert(a), convert(b), extractor=extractor)) > 0.85 * usual > 20


def test_the_command_checks_its_outputs_first(tmp_path, cli):
    (camera := tmp_path / "K.json").write_text("[[9, 0, 3], [0, 9, 2], [0, 0, 1]]")
    absent = "match", "absent.png", "absent.png"
    assert "is an input" in cli(*absent, "--camera", camera, "--out", camera)[2]
    assert "must be a picture" in cli(*absent, "--out", tmp_path / "m.txt")[2]
