import json
import shutil
from pathlib import Path

import numpy as np
import pycolmap
import pytest
from PIL import Image, ImageOps

import nearkin as nk

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, photos):
    path = tmp_path_factory.mktemp("scene")
    (path / "sub").mkdir()
    names = {"motorcycle_left": "a 1.png", "motorcycle_right": "sub/é.png", "coffee": "cup.png"}
    for source, name in names.items():
        Image.open(photos / f"{source}.png").convert("L").reduce(2).save(path / name)
    (path / "bad.jpg").write_text("no")
    return path


@pytest.fixture(scope="module")
def views(folder):
    return [nk.read_view(folder / name) for name in ("a 1.png", "sub/é.png", "cup.png")]


def homogeneous(points):
    return np.column_stack([points[:, :2], np.ones(len(points))])


def test_the_database_is_in_colmaps_conventions(folder, views, tmp_path, cli):
    status, text, error = cli("colmap", folder, "--database", tmp_path / "x.db", "--json")
    summary = json.loads(text)
    assert (status, summary["verified"], summary["unmatched"]) == (0, 1, ["cup.png"])
    assert summary["skipped"] == ["bad.jpg"]
    assert "bad.jpg" in error
    assert [path.name for path in tmp_path.iterdir()] == ["x.db"]
    with pycolmap.Database.open(tmp_path / "x.db") as db:
        a, b = (db.read_image_with_name(name).image_id for name in ("a 1.png", "sub/é.png"))
        assert db.num_frames() == db.num_rigs() == db.num_cameras() == 3
        np.testing.assert_array_equal(db.read_keypoints(a)[:, :2], views[0].features.points + 0.5)
        geometry = db.read_two_view_geometry(a, b)
        left, right = (db.read_keypoints(i)[r] for i, r in zip((a, b), geometry.inlier_matches.T))
    lines = homogeneous(left) @ geometry.F.T
    errors = np.sum(lines * homogeneous(right), axis=1) / np.hypot(*lines[:, :2].T)
    assert len(errors) > 200
    assert abs(np.median(errors)) < 0.05


def test_a_flat_scene_is_marked_with_its_homography(folder, tmp_path):
    image = Image.open(folder / "cup.png")
    image.save(tmp_path / "a.png")
    image.resize((450, 300), Image.Resampling.BICUBIC).save(tmp_path / "b.png")
    nk.export_colmap(tmp_path, tmp_path / "x.db")
    with pycolmap.Database.open(tmp_path / "x.db") as db:
        geometry = db.read_two_view_geometry(1, 2)
    assert geometry.config == pycolmap.TwoViewGeometryConfiguration.PLANAR_OR_PANORAMIC
    np.testing.assert_allclose(geometry.H, np.diag([1.5, 1.5, 1]), atol=0.12)


@pytest.mark.parametrize("turn", range(2, 9))
def test_exif_rotation_is_undone(turn, folder, tmp_path):
    stored, exif = Image.open(folder / "cup.png").crop((60, 0, 260, 140)), Image.Exif()
    exif[0x0112] = turn
    stored.save(tmp_path / "turned.png", exif=exif)
    found = nk.read_view(tmp_path / "turned.png").features
    assert found.image_size == stored.size
    # Keypoints that were found on the upright photo must lie on the stored one's.
    plain = nk.extract_features(stored)
    distances, rows = nk.build_index(found.points).search(plain.points, 1)
    assert np.median(distances) < 0.2
    assert np.median(np.cos(found.angles[rows[:, 0]] - plain.angles)) > 0.99
    assert (
        ImageOps.exif_transpose(Image.open(tmp_path / "turned.png")).tobytes() != stored.tobytes()
    )


def test_cameras_come_from_exif_or_as_given(tmp_path):
    for name, film in {"a": 52, "b": 52, "c": 26, "d": 0, "e": 0}.items():
        exif = Image.Exif()
        if film:
            exif.update({0x010F: "Maker", 0x0110: "Model"})
            exif.get_ifd(0x8769).update({0x920A: film / 5, 0xA405: film})
        Image.new("L", (72, 48)).save(tmp_path / f"{name}.jpg", exif=exif)
    views = [nk.read_view(path) for path in sorted(tmp_path.iterdir())]
    cameras = nk.find_cameras(views)
    assert [c.views for c in cameras] == [(0, 1), (2,), (3,), (4,)]
    assert [c.is_known for c in cameras] == [True, True, False, False]
    np.testing.assert_allclose(cameras[0].parameters, [104, 36, 24, 0], rtol=1e-3)
    assert len(nk.find_cameras(views, shared_camera=True)) == 1
    (given,) = nk.find_cameras(views, camera_model="pinhole", camera_parameters=[9, 8, 7, 6])
    assert (given.model, given.parameters.tolist()) == ("PINHOLE", [9, 8, 7, 6])


def test_a_real_cameras_focal_length_is_colmaps_own(data):
    path = data / "sceaux" / "100_7100.JPG"
    (camera,) = nk.find_cameras([nk.read_view(path, max_size=64)])
    np.testing.assert_allclose(
        camera.parameters, pycolmap.infer_camera_from_image(path).params, 1e-3
    )


def test_pairs_are_all_in_sequence_or_by_retrieval(views):
    four = [views[0], views[2], views[1], views[2]]
    assert len(nk.pick_pairs(four)) == 6
    assert nk.pick_pairs(four, "sequence", 1).tolist() == [[0, 1], [1, 2], [2, 3]]
    assert nk.pick_pairs(four, "retrieval", 1).tolist() == [[0, 2], [1, 3]]
    assert nk.pick_pairs([]).shape == (0, 2)
    with pytest.raises(nk.TooLargeError, match="by retrieval"):
        nk.pick_pairs(four * 1000, "all")
    with pytest.raises(nk.InputError, match="two different rows"):
        nk.match_pairs(views, [[0, 3]])


def test_a_database_is_never_overwritten_unasked(folder, views, tmp_path):
    file, cameras = tmp_path / "x.db", nk.find_cameras(views)
    nk.write_colmap(file, views, cameras, [])
    content = file.read_bytes()
    with pytest.raises(nk.InputError, match="pass overwrite"):
        nk.export_colmap(folder, file)
    cancelled = nk.Context()
    cancelled.cancel()
    with pytest.raises(nk.CancelledError):
        nk.write_colmap(file, views, cameras, [], overwrite=True, context=cancelled)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (content, [file])
    with pycolmap.Database.open(file), pytest.raises(nk.InputError, match="is open"):
        nk.export_colmap(folder, file, overwrite=True)
    photo = shutil.copy(folder / "cup.png", tmp_path)
    with pytest.raises(nk.InputError, match="is not a database"):
        nk.export_colmap(folder, photo, overwrite=True)
    nk.write_colmap(file, views[:1], cameras[:1], [], overwrite=True)
    with pycolmap.Database.open(file) as db:
        assert db.num_images() == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--camera-model", "pinhol"], "did you mean 'pinhole'"),
        (["--camera-parameters", "1,2"], "wants f, cx, cy, k"),
        (["--camera-parameters", "1;2"], "numbers with commas"),
        (["--camera-parameters", "400, 185, 125, 0"], "for one camera"),
        (["--neighbors", "0"], "1 or more"),
        (["--max-size", "0"], "32 or more"),
    ],
)
def test_bad_flags_are_refused_and_write_nothing(flags, words, folder, tmp_path, cli):
    status, _, error = cli("colmap", folder, "--database", tmp_path / "x.db", *flags)
    assert (status, words in error, list(tmp_path.iterdir())) == (1, True, [])


def test_the_example_pipeline_runs(folder, tmp_path):
    pipeline = nk.Pipeline.read(ROOT / "examples/pipelines/colmap.toml")
    run = pipeline.run(folder=folder, database=tmp_path / "x.db", cache=tmp_path / "cache")
    run.write(tmp_path)
    assert (run["summary"]["verified"], len(run.failures)) == (1, 1)
    with pycolmap.Database.open(tmp_path / "x.db") as db:
        assert db.read_image_with_name("sub/é.png") is not None


@pytest.mark.parametrize("mapper", ["incremental_mapping", "global_mapping"])
def test_colmap_maps_real_photos_from_the_database(mapper, data, tmp_path):
    (tmp_path / "photos").mkdir()
    for path in sorted((data / "fountain" / "images").iterdir())[3:7]:
        shutil.copy(path, tmp_path / "photos")
    camera = {"camera_model": "PINHOLE", "camera_parameters": [1379.7, 1382.1, 760.6, 503.7]}
    few = {"method": "sift", "max_features": 500}
    nk.export_colmap(tmp_path / "photos", tmp_path / "x.db", max_size=768, extractor=few, **camera)
    files = tmp_path / "x.db", tmp_path / "photos", tmp_path
    (model,) = getattr(pycolmap, mapper)(*files, {"num_threads": 1}).values()
    assert model.num_reg_images() == 4
    assert model.compute_mean_reprojection_error() < 1


@pytest.mark.parametrize("pairs", ["all", "retrieval"])
def test_a_blank_frame_is_merely_unmatched(pairs, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "scene")
    Image.new("L", (64, 48)).save(tmp_path / "scene" / "blank.png")
    summary = nk.export_colmap(tmp_path / "scene", tmp_path / "x.db", pairs=pairs, neighbors=2)
    assert (summary["verified"], summary["unmatched"]) == (1, ["blank.png", "cup.png"])


def test_frames_follow_their_numbers(folder, tmp_path):
    for source, number in (("cup.png", 8), ("a 1.png", 9), ("sub/é.png", 10)):
        shutil.copy(folder / source, tmp_path / f"frame{number}.png")
    summary = nk.export_colmap(tmp_path, tmp_path / "x.db", pairs="sequence", neighbors=1)
    assert summary["unmatched"] == ["frame8.png"]


def test_a_stage_that_was_left_out_is_named(views):
    with pytest.raises(nk.InputError, match="read_view"):
        nk.find_cameras(["a.png"])
    with pytest.raises(nk.InputError, match="match_pairs"):
        nk.verify_pairs(views, nk.pick_pairs(views))
