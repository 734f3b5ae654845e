import json
import types
from pathlib import Path

import attrs
import numpy as np
import pytest
from PIL import Image

import nearkin as nk
from nearkin import registry
from nearkin.io.images import as_image

EXAMPLES = Path(__file__).parents[3] / "examples" / "pipelines"
MATCH = (EXAMPLES / "match.toml").read_text()


@pytest.fixture
def folder(tmp_path, photos):
    """Four overlapping crops of one photo, one of them in a subfolder."""
    photo = Image.open(photos / "motorcycle_left.png")
    (tmp_path / "photos/more").mkdir(parents=True)
    for shift, name in enumerate(["a.png", "b.png", "c.png", "more/d.png"]):
        photo.crop((200 + 9 * shift, 100, 400 + 9 * shift, 260)).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def read(tmp_path, text, **overrides):
    (tmp_path / "p.toml").write_bytes(text.encode())
    return nk.Pipeline.read(tmp_path / "p.toml", overrides)


def test_a_pipeline_equals_the_direct_calls(tmp_path, folder):
    saved_on_windows = "\ufeff" + MATCH.replace("\n", "\r\n")
    run = read(tmp_path, saved_on_windows).run(
        left=folder / "a.png", right=as_image(folder / "b.png")
    )
    direct = nk.match_images(folder / "a.png", folder / "b.png")
    assert len(direct) > 50
    np.testing.assert_array_equal(run["geometry"].points_b, direct.points_b)
    assert list(run) == ["a", "b", "matches", "geometry", "picture"]
    assert run.record["steps"]["geometry"]["methods"] == ["verifiers: poselib"]
    assert run.record["versions"]["nearkin"] == nk.__version__


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ratio = 0.8", "raito = 0.8", r"\[steps.matches\].*'raito'; did you mean 'ratio'"),
        ("ratio = 0.8", 'ratio = "high"', "wanted float"),
        ("ratio = 0.8", 'index = "exakt"', "did you mean 'exact'"),
        ('"sift"', '"sfit"', r"\[steps.a\].*did you mean 'sift'"),
        ('use = "verify"', 'use = "os:system"', "not among the steps"),
        ('use = "verify"', "", "it needs  use"),
        ('model = "fundamental"', "model = 3", "model is 3; wanted str"),
        ("from = { a", "form = { a", "did you mean 'from'"),
        ('b = "b" }', 'b = "bb" }', "no input or step 'bb'; did you mean 'b'"),
        (', b = "b" }', " }", "needs 'b'"),
        ('image = "left"', 'image = "picture"', "form a loop"),
        ('b = "b" }', 'b = "b.__class__" }', "private"),
        ('b = "b" }', 'b = "b.save" }', "is a method"),
        ("matches.points_a", "matches.point_a", "did you mean 'points_a'"),
        ('image_a = "left"', 'image_a = "a"', "image_a wants .* but a is Features"),
        ('"matches.points_a"', '"matches"', "points_a wants an array, but matches is Matches"),
        ("from = { a", "each = { a", "`each` wants a list, but a is Features"),
        ('"matches.png"', '"../matches.png"', "outside the output folder"),
        ('"matches.png"', '"matches.npy"', "cannot be written as '.npy'"),
        ('"matches.png"', "matches.png", 'in quotes, as in "matches.png"'),
        ("[outputs]", "[output]", "did you mean 'outputs'"),
        ("[outputs]", "[outputs", "not valid TOML"),
        ('["left", "right"]', '["left", "seed"]', "cannot name an input"),
    ],
)
def test_a_fault_is_found_before_anything_runs(tmp_path, old, new, message):
    assert old in MATCH
    with pytest.raises(nk.InputError, match=message):
        read(tmp_path, MATCH.replace(old, new, 1))


def test_all_faults_are_listed_at_once(tmp_path):
    with pytest.raises(nk.InputError, match=r"(?s)steps\.a.*steps\.b"):
        read(tmp_path, MATCH.replace('"sift"', '"sfit"'))


def test_inputs_are_checked_first(tmp_path, folder):
    pipeline = read(tmp_path, MATCH)
    for inputs, message in [
        ({}, r"needs left=\.\.\. right=\.\.\."),
        ({"left": folder / "a.png", "rihgt": "x"}, "did you mean 'right'"),
        ({"left": folder / "a.png", "right": "gone.png"}, "gone.png does not exist"),
    ]:
        with pytest.raises(nk.InputError, match=message):
            pipeline.check(**inputs)


def test_paths_are_relative_to_the_file_and_overrides_apply(tmp_path, folder):
    text = '[steps.m]\nuse = "match_images"\na = "photos/a.png"\nb = "photos/b.png"\n'
    text += 'extractor = "sift"'
    run = read(tmp_path, text, **{"m.extractor.max_features": 40}).run()
    assert len(run["m"].matches.a) == 40


def test_a_list_wired_to_one_item_suggests_each(tmp_path):
    text = (EXAMPLES / "match_folder.toml").read_text()
    with pytest.raises(nk.InputError, match="map over it with `each`"):
        read(
            tmp_path,
            text.replace(
                'each = { a = "pairs.a", b = "pairs.b" }',
                'from = { a = "features", b = "features" }',
            ),
        )


def counts(run):
    return [(step["computed"], step["cached"]) for step in run.record["steps"].values()]


def test_a_bad_item_costs_only_itself(tmp_path, folder):
    (folder / "b.png").write_text("not a photo")
    run = nk.Pipeline.read(EXAMPLES / "match_folder.toml").run(folder=folder)
    assert run["features"].names == ["a.png", "c.png", "more/d.png"]
    assert [len(match) > 30 for match in run["matches"]] == [True] * 3
    assert len(run.failures) == 1
    assert run.failures[0].startswith("features: b.png: ")
    written = run.write(tmp_path / "out")
    assert len(nk.load(tmp_path / "out/features/more/d.nk")) == len(run["features"][2])
    assert len(json.loads(written[-1].read_text())["points_a"]) == len(run["matches"][-1])


def test_lists_of_one_family_stay_aligned_after_a_failure(tmp_path, folder):
    (folder / "a.png").write_text("not a photo")
    text = """inputs = ["folder"]
    steps.features = { use = "extract_features", each = { image = "folder" } }
    [steps.again]
    use = "match_images"
    each = { a = "folder", b = "features" }
    model = "homography"
    """
    for match in read(tmp_path, text).run(folder=folder)["again"]:
        np.testing.assert_allclose(match.matrix, np.eye(3), atol=1e-6)


def test_a_rerun_does_only_what_changed(tmp_path, folder):
    def run(**overrides):
        pipeline = nk.Pipeline.read(EXAMPLES / "match_folder.toml", overrides)
        return pipeline.run(folder=folder, cache=tmp_path / "cache")

    first = run()
    assert counts(first) == [(4, 0), (1, 0), (5, 0)]
    again = run()
    assert counts(again) == [(0, 4), (1, 0), (0, 5)]
    np.testing.assert_array_equal(first["matches"][0].matrix, again["matches"][0].matrix)
    assert again.record["steps"]["features"]["methods"] == ["extractors: sift"]
    Image.open(folder / "a.png").rotate(5).save(folder / "a.png")
    assert counts(run()) == [(1, 3), (1, 0), (2, 3)]
    assert counts(run(**{"matches.model": "homography"})) == [(0, 4), (1, 0), (5, 0)]
    for entry in (tmp_path / "cache").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert counts(run()) == [(4, 0), (1, 0), (5, 0)]


def test_a_new_plugin_version_is_not_served_old_results(tmp_path):
    def offer(version):
        step = nk.Step("which", lambda: version)
        plugin = types.SimpleNamespace(nearkin_steps=nk.hookimpl(lambda: [step]))
        with registry.isolated() as fresh:
            fresh._add(registry._offers(plugin), registry.Origin("which", "which", version))
            run = read(tmp_path, 'steps.v.use = "which"').run(cache=tmp_path / "cache")
        return run["v"], counts(run)[0][1]

    assert [offer(v) for v in ("1", "1", "2", "", "")] == [
        ("1", 0),
        ("1", 1),
        ("2", 0),
        ("", 0),
        ("", 0),
    ]


def test_an_interrupted_run_resumes(tmp_path, folder):
    def interrupt(label, done, total):
        if (label, done) == ("matches", 2):
            raise KeyboardInterrupt

    pipeline = nk.Pipeline.read(EXAMPLES / "match_folder.toml")
    with pytest.raises(KeyboardInterrupt):
        pipeline.run(folder=folder, cache=tmp_path / "cache", threads=1, progress=interrupt)
    assert counts(pipeline.run(folder=folder, cache=tmp_path / "cache")) == [(0, 4), (1, 0), (3, 2)]


def test_outputs_never_replace_inputs(tmp_path, folder):
    text = """inputs = ["folder"]
    steps.copy = { use = "read_image", each = { image = "folder" } }
    outputs = { "{name}.png" = "copy" }
    """
    with pytest.raises(nk.InputError, match="is an input"):
        read(tmp_path, text).run(folder=folder).write(folder)


def test_the_command_writes_outputs_and_a_record(tmp_path, folder, cli):
    file, out = EXAMPLES / "match.toml", tmp_path / "out"
    assert cli("run", file, "--check")[:2] == (0, f"{file} is valid\n")
    inputs = f"left={folder}/a.png", f"right={folder}/b.png"
    status, text, _ = cli(
        "run", file, *inputs, "--out", out, "--set", "a.max_features=30", "--seed", 4
    )
    assert (status, text.split()) == (0, [f"{out}/matches.png", f"{out}/geometry.json"])
    assert Image.open(out / "matches.png").size == (408, 160)
    assert 15 < len(json.loads((out / "geometry.json").read_text())["points_a"]) <= 30
    assert json.loads((out / "match.run.json").read_text())["steps"]["a"]["seed"] == 4
    status, text, error = cli("run", file, inputs[0])
    assert (status, text, "needs right=" in error) == (1, "", True)


def test_an_attribute_of_a_class_whose_annotations_do_not_resolve_can_be_wired(tmp_path):
    assert read(tmp_path, MATCH + '"size.json" = "picture.size"').steps


def test_outputs_never_replace_files_that_the_pipeline_itself_names(tmp_path, folder):
    np.save(tmp_path / "base.npy", np.eye(3))
    for step, file in [
        ('use = "read_image", image = "photos/a.png"', "photos/a.png"),
        ('use = "read_vectors", path = "base.npy"', "base.npy"),
        ('use = "gaussian_filter", values = "base.npy", positions = "base.npy"', "base.npy"),
    ]:
        run = read(tmp_path, f'steps.s = {{ {step} }}\noutputs."{file}" = "s"').run()
        with pytest.raises(nk.InputError, match="is an input"):
            run.write(tmp_path)
        assert run.write(tmp_path / "out") == [tmp_path / "out" / file]


@pytest.mark.parametrize(
    ("bad_right", "kept"), [(None, ["b", "c"]), ("r_c.png", ["b"]), ("r_a.png", ["b", "c"])]
)
def test_two_folders_stay_in_step_after_failures(tmp_path, photos, bad_right, kept):
    photo = Image.open(photos / "motorcycle_left.png")
    for side in ("l", "r"):
        (tmp_path / side).mkdir()
        for shift, name in enumerate("abc"):
            crop = photo.crop((200 + 9 * shift, 100, 400 + 9 * shift, 260))
            crop.save(tmp_path / side / f"{side}_{name}.png")
    for bad in filter(None, ["l/l_a.png", bad_right and f"r/{bad_right}"]):
        (tmp_path / bad).write_text("not a photo")
    text = """inputs = ["left", "right"]
    steps.a = { use = "extract_features", each = { image = "left" } }
    steps.b = { use = "extract_features", each = { image = "right" } }
    steps.m = { use = "match_images", each = { a = "a", b = "b" }, model = "homography" }
    """
    matches = read(tmp_path, text).run(left=tmp_path / "l", right=tmp_path / "r")["m"]
    assert matches.names == [f"l_{name}.png" for name in kept]
    for match in matches:
        np.testing.assert_allclose(match.matrix, np.eye(3), atol=1e-6)
    (tmp_path / "r/r_b.png").unlink()  # Now as many may be left, but they are not partners.
    with pytest.raises(nk.InputError, match="they have 3 and 2 items"):
        read(tmp_path, text).run(left=tmp_path / "l", right=tmp_path / "r")


def test_a_file_that_is_named_by_plain_text_is_cached_by_content(tmp_path):
    def weigh(weights: str) -> str:
        return Path(weights).read_text()

    plugin = types.SimpleNamespace(nearkin_steps=nk.hookimpl(lambda: [nk.Step("weigh", weigh)]))
    file, found = tmp_path / "weights.txt", []
    with registry.isolated() as fresh:
        fresh._add(registry._offers(plugin), registry.Origin("weigh", "weigh", "1"))
        pipeline = read(tmp_path, 'steps.w.use = "weigh"', **{"w.weights": str(file)})
        for text in ("old", "old", "new"):
            file.write_text(text)
            run = pipeline.run(cache=tmp_path / "cache")
            found.append((run["w"], counts(run)[0][1]))
    assert found == [("old", 0), ("old", 1), ("new", 0)]


def test_a_list_made_from_the_items_that_are_left_goes_with_them(tmp_path, folder):
    (folder / "a.png").write_text("not a photo")
    text = """inputs = ["folder"]
    steps.images = { use = "read_image", each = { image = "folder" } }
    steps.label = { use = "label", each = { image = "images", name = "images.names" } }
    """
    step = nk.Step("label", lambda image, name: name)
    with registry.isolated(types.SimpleNamespace(nearkin_steps=nk.hookimpl(lambda: [step]))):
        labels = read(tmp_path, text).run(folder=folder)["label"]
    assert labels == labels.names == ["b.png", "c.png", "more/d.png"]


def test_a_result_cut_short_by_a_time_limit_is_not_cached(tmp_path):
    pipeline = read(tmp_path, 'steps.k = { use = "kmeans", vectors = [[0], [1], [5]], count = 2 }')
    pipeline.run(cache=tmp_path / "cache", context=nk.Context(time_limit=0))
    assert [counts(pipeline.run(cache=tmp_path / "cache")) for _ in "ab"] == [[(1, 0)], [(0, 1)]]


def test_text_wired_to_an_option_is_read_as_a_value(tmp_path, folder):
    text = """inputs = ["most"]
    steps.f = { use = "extract_features", image = "photos/a.png", from = { max_features = "most" } }
    """
    assert len(read(tmp_path, text).run(most="20")["f"]) == 20


def test_two_outputs_cannot_share_a_file(tmp_path, folder):
    text = """inputs = ["folder"]
    steps.copy = { use = "read_image", each = { image = "folder" } }
    steps.one = { use = "read_image", image = "photos/b.png" }
    outputs = { "{name}.png" = "copy", "a.png" = "one" }
    """
    with pytest.raises(nk.InputError, match="2 outputs would be written to"):
        read(tmp_path, text).run(folder=folder).write(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_slips_of_a_plugin_author_are_named(tmp_path):
    def hinted(model: "Network") -> int:  # noqa: F821
        return 0

    steps = [nk.Step("hinted", hinted), nk.Step("lazy", lambda: (n for n in range(3)))]
    plugin = types.SimpleNamespace(nearkin_steps=nk.hookimpl(lambda: steps))
    with registry.isolated() as fresh:
        fresh._add(registry._offers(plugin), registry.Origin("slips", "slips", "1"))
        with pytest.raises(nk.InputError, match="annotations of hinted: name 'Network'"):
            read(tmp_path, 'steps.s.use = "hinted"')
        with pytest.raises(nk.InputError, match="a generator cannot be cached"):
            read(tmp_path, 'steps.s.use = "lazy"').run(cache=tmp_path / "cache")
    with pytest.raises(nk.PluginError, match="must be an attrs class"):
        nk.Method("instance", hinted, attrs.make_class("Options", [])())
