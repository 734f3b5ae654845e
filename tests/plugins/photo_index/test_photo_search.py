import json
import os
import pickle
import types
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nearkin as nk
from nearkin import registry
from nearkin_plugins.kernels.reduced import read_reduced
from nearkin_plugins.photo_index import _spatial, building

ROOT = Path(__file__).parents[3]
BIKE = "motorcycle_left.png"


def ranking(index, image):
    return [(hit.name, hit.score, hit.inliers) for hit in index.search(image)]


def test_another_view_is_found_with_its_matched_points(library, pictures):
    first, *rest = nk.load(library / "index").search(pictures["right"])
    assert (first.name, first.path) == (BIKE, library / "photos" / BIKE)
    assert first.inliers == len(first.points) > 50
    assert np.median(np.abs(first.points - first.query_points)[:, 1]) < 0.5
    assert all(hit.inliers == 0 and hit.score < first.score / 5 for hit in rest)


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": "bof"},
        {"encoder": "hamming"},
        {"encoder": {"method": "vlad", "words": 8, "index": "pq"}},
        {"encoder": {"method": "pyramid", "words": 30}, "extractor": "dense_sift"},
        {"extractor": "orb"},
        {"extractor": "surf"},
        {"rerank": False, "max_size": 200, "max_features": 150},
    ],
    ids=str,
)
def test_any_methods_work_and_survive_saving(settings, library, pictures, tmp_path):
    index = nk.PhotoIndex.build(library / "photos", **settings)
    found = ranking(index, pictures["right"])
    assert found[0][0] == BIKE
    assert (found[0][2] > 0) == settings.get("rerank", True)
    index.save(tmp_path)
    for copy in (nk.load(tmp_path), pickle.loads(pickle.dumps(index))):
        assert ranking(copy, pictures["right"]) == found


def test_a_third_partys_float_extractor_needs_no_scales_or_angles(library, pictures):
    def extract(problem, options, context):
        found = nk.extract_features(problem.image, upright=True, context=context)
        wide = np.tile(found.descriptors, 3) / np.float32(900)
        return nk.Features(found.points.astype(float), wide, "cosine")

    plugin = types.SimpleNamespace(
        nearkin_extractors=nk.hookimpl(lambda: [nk.Method("x", extract)])
    )
    with registry.isolated(plugin):
        index = nk.PhotoIndex.build(sorted((library / "photos").iterdir()), extractor="x")
        hit = index.search(pictures["right"].resize((384, 260)), top=1)[0]
    assert (hit.name, hit.inliers > 30) == (BIKE, True)


def colours(pixels):
    assert pixels.dtype == np.uint8
    return np.sqrt(np.histogramdd(pixels.reshape(-1, 3), 4, [(0, 256)] * 3)[0]).reshape(1, -1)


def test_embed_takes_the_place_of_local_features(library, pictures, tmp_path):
    hit = nk.PhotoIndex.build(library / "photos", embed=colours, out=tmp_path).search(
        pictures["right"]
    )[0]
    a, b = (colours(np.array(pictures[name]))[0] for name in ("right", "motorcycle_left"))
    assert hit.name == BIKE
    assert hit.score == pytest.approx(a @ b / np.sqrt((a @ a) * (b @ b)))
    loaded = nk.load(tmp_path)
    with pytest.raises(nk.InputError, match=r"set index\.embed"):
        loaded.search(pictures["right"])
    loaded.embed = colours
    assert loaded.search(pictures["right"])[0].score == hit.score


@pytest.mark.parametrize(
    ("embed", "error"),
    [
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda _: [np.nan], nk.InputError),
        (np.copy, nk.InputError),
    ],
)
def test_a_faulty_embed_is_an_error_and_not_a_skipped_file(embed, error, library):
    with pytest.raises(error):
        nk.PhotoIndex.build(library / "photos", embed=embed)


def test_a_region_finds_what_it_holds(library, pictures):
    both = Image.new("RGB", (512, 256))
    both.paste(pictures["astronaut"], (0, 0))
    both.paste(pictures["coffee"], (256, 40))
    index = nk.load(library / "index")
    assert index.search(both, region=(0, 0, 250, 256))[0].name == "astronaut.png"
    hit = index.search(both, region=(270, 30, 9999, 230))[0]
    assert hit.name == "coffee.png"
    np.testing.assert_allclose(np.median(hit.query_points - hit.points, 0), (256, 40), atol=0.2)
    with pytest.raises(nk.InputError, match="left, top, right, bottom"):
        index.search(both, region=(600, 0, 700, 100))


@pytest.mark.parametrize(("suffix", "turn"), [("jpg", 1), ("jpg", 6), ("jpg", 3), ("png", 8)])
def test_points_of_a_reduced_photo_are_in_the_originals_pixels(suffix, turn, pictures, tmp_path):
    small, size = pictures["chelsea"], (1027, 683)
    undo = {1: 0, 3: 180, 6: 90, 8: 270}[turn]
    exif = Image.Exif()
    exif[0x0112] = turn
    path = tmp_path / f"large.{suffix}"
    small.resize(size).rotate(undo, expand=True).save(path, exif=exif, compress_level=0)
    assert max(read_reduced(path, 280, nk.Context()).pixels.shape) <= 280
    hit = nk.PhotoIndex.build(tmp_path, max_size=280).search(small)[0]
    errors = (hit.query_points + 0.5) * size / small.size - 0.5 - hit.points
    assert hit.inliers > 50
    assert np.abs(np.median(errors, axis=0)).max() < 0.3


def test_spatial_matching_keeps_one_affine_map():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 500, (200, 2))
    turned = points @ np.array([[0.1, 1.5], [-1.3, 0.1]]) + 700
    matches = np.column_stack([points, turned, np.full((200, 2), (1.5, 0.5))]).astype("f4")
    wrong = np.arange(200) % 3 > 0
    matches[wrong, 2:] = rng.uniform(0, (1400, 1400, 6.2, 2), (wrong.sum(), 4))
    inliers, counts = np.zeros(200, bool), np.ones(2, np.int64)
    _spatial.count_inliers(matches, np.array([0, 0, 200]), np.full(2, 5, "f4"), inliers, counts)
    assert counts.tolist() == [0, 67]
    assert (inliers == ~wrong).all()


def test_a_phones_library_is_read_and_bad_files_are_named(pictures, tmp_path):
    nk.io.images.write_image(tmp_path / "2024" / "May" / "IMG 1.HEIC", pictures["coffee"].reduce(2))
    pictures["chelsea"].save(tmp_path / "猫.JPG")
    pictures["camera"].convert("P").save(tmp_path / os.fsdecode(b"caf\xe9.gif"))
    nk.io.images.write_image(tmp_path / "deep.png", np.array(pictures["astronaut"], "u2") * 257)
    pictures["coins"].convert("LA").save(tmp_path / "alpha.png")
    Image.new("L", (1, 1)).save(tmp_path / "dot.png")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "猫.JPG").read_bytes()[:3000])
    (tmp_path / "text.jpg").write_text("not a photo")
    (tmp_path / "dangling.jpg").symlink_to("nowhere")
    (tmp_path / "clip.mov").touch()
    changes = nk.PhotoIndex.build(tmp_path, out=tmp_path / ".index").changes
    assert (len(changes.added), changes.other_files) == (6, 1)
    assert sorted(changes.skipped) == ["cut.jpg", "dangling.jpg", "text.jpg"]
    index = nk.load(tmp_path / ".index")
    assert [index.search(path)[0].path for path in index.paths if "dot" not in path.name] == [
        path for path in index.paths if "dot" not in path.name
    ]


def test_blank_photos_and_queries_find_nothing(library, tmp_path):
    Image.new("RGB", (90, 60)).save(tmp_path / "blank.png")
    assert nk.PhotoIndex.build(tmp_path).search(tmp_path / "blank.png") == []
    for shape in ((0, 0), (1, 1), (60, 90, 4)):
        assert nk.load(library / "index").search(np.zeros(shape)) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"photos": []}, "is empty"),
        ({"photos": "nowhere"}, "does not exist"),
        ({"photos": [np.zeros((9, 9))]}, "wanted the paths"),
        ({"encoder": "asmc"}, "did you mean 'asmk'"),
        ({"max_size": 0}, "32 or more"),
        ({"embed": colours, "extractor": "sift"}, "takes the place"),
        ({}, "no photo in"),
    ],
)
def test_bad_arguments_are_refused(arguments, words, tmp_path):
    with pytest.raises(nk.InputError, match=words):
        nk.PhotoIndex.build(**{"photos": tmp_path} | arguments)


def test_a_saved_vocabulary_is_reused(library, pictures):
    first = nk.load(library / "index")
    second = nk.PhotoIndex.build(first.paths[3:], vocabulary=library / "index")
    a, b = (index.search(pictures["right"], shortlist=0)[0] for index in (first, second))
    assert (a.name, a.score) == (b.name, b.score)
    with pytest.raises(nk.InputError, match="learnt from 128"):
        nk.PhotoIndex.build(first.paths, vocabulary=first.encoder, extractor="orb")


def test_the_sample_is_bounded(library, pictures, monkeypatch):
    sampled, train = [], nk.train_encoder
    monkeypatch.setattr(building, "_SAMPLE_BYTES", 1)
    monkeypatch.setattr(nk, "train_encoder", lambda f, **k: sampled.append(len(f)) or train(f, **k))
    index = nk.PhotoIndex.build(library / "photos")
    assert (sampled, len(index), index.search(pictures["right"])[0].name) == ([1], 5, BIKE)


def test_threads_and_executors_change_nothing(library, pictures):
    wanted = ranking(nk.load(library / "index"), pictures["right"])
    with ThreadPoolExecutor(2) as pool:
        for settings in ({"threads": 1}, {"threads": 3}, {"executor": pool}):
            index = nk.PhotoIndex.build(library / "photos", **settings)
            assert ranking(index, pictures["right"]) == wanted


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_commands_give_json_and_a_sheet_with_names_as_text(own, cli):
    name = "<img src=x onerror=alert(1)> \"a\" & 'b' #%.png"
    query = (own / "photos" / BIKE).rename(own / "photos" / name)
    status, text, _ = cli(
        "photos", "index", own / "photos", "--out", own / "new", "--encoder", "bof"
    )
    assert (status, "5 added" in text) == (0, True)
    flags = "--json", "--top", 2, "--region", 0, 0, 200, 150, "--out", own / "hits.html"
    hits = json.loads(cli("photos", "search", own / "new", query, *flags)[1])
    assert (len(hits), hits[0]["name"], hits[0]["path"]) == (2, name, str(query))
    page = Page(own / "hits.html")
    assert name in page.texts
    assert [a["src"][:10] for tag, a in page.tags if tag == "img"] == ["data:image"] * 3
    assert ("a", {"href": query.as_uri()}) in page.tags
    status, _, error = cli("photos", "search", own / "new", query, "--out", query)
    assert (status, ".html or .json" in error) == (1, True)
    assert "not a photo index" in cli("photos", "search", own / "photos", query)[2]


def test_the_example_pipeline_runs(library, tmp_path):
    pipeline = nk.Pipeline.read(ROOT / "examples/pipelines/photo_search.toml")
    pipeline.run(folder=library / "photos", query=library / "photos" / BIKE).write(tmp_path)
    assert json.loads((tmp_path / "hits.json").read_text())[0]["name"] == BIKE
    assert len(nk.load(tmp_path / "index")) == 5


def test_an_index_saved_by_the_first_release_opens(pictures):
    hit = nk.load(ROOT / "tests/fixtures/photo-index").search(pictures["right"])[0]
    assert (hit.name, hit.inliers > 10) == (BIKE, True)


def test_other_views_of_real_objects_rank_first(data):
    paths = sorted((data / "ukbench").glob("*.jpg"))[:32]
    index = nk.PhotoIndex.build(paths)
    found = [{hit.path for hit in index.search(path, 4)} for path in paths[::4]]
    assert found == [set(paths[at : at + 4]) for at in range(0, 32, 4)]
