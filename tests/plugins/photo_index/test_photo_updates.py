"""An index follows its folder, and loses nothing to a missing drive, a kill or another writer."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import nearkin as nk
from nearkin.io import saved
from nearkin_plugins.photo_index import building, describing, folder, segments


def names(index):
    return [path.name for path in index.paths]


def scores(index, image):
    return {hit.name: hit.score for hit in index.search(image, 100, shortlist=0)}


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that indexing decodes."""
    seen, read = [], describing.read_reduced

    def spy(path, *rest):
        seen.append(os.path.basename(path))
        return read(path, *rest)

    monkeypatch.setattr(describing, "read_reduced", spy)
    return seen


def test_update_takes_only_what_changed_and_says_what(own, pictures, decoded):
    photos, index = own / "photos", nk.load(own / "index")
    pictures["coins"].save(photos / "new.png")
    pictures["gravel"].save(photos / "camera.png")
    (photos / "sub").mkdir()
    (photos / "coffee.png").rename(photos / "sub" / "cup.png")
    (photos / "chelsea.png").unlink()
    os.utime(photos / "astronaut.png", (1, 1))
    (photos / "bad.jpg").write_text("no")
    done = index.update(out=own / "index")
    assert (done.added, done.changed, done.removed) == (
        ["new.png"],
        ["camera.png"],
        ["chelsea.png"],
    )
    assert (done.moved, list(done.skipped)) == ({"coffee.png": "sub/cup.png"}, ["bad.jpg"])
    assert sorted(decoded) == ["bad.jpg", "camera.png", "new.png"]
    loaded = nk.load(own / "index")
    found = [loaded.search(pictures[name])[0].name for name in ("coffee", "gravel", "coins")]
    assert found == ["sub/cup.png", "camera.png", "new.png"]
    assert "chelsea.png" not in scores(loaded, pictures["chelsea"])
    assert sum(loaded.update().counts.values()) == 1  # The bad file, again.


def test_one_more_photo_rewrites_no_segment(own, pictures, decoded):
    before = {path: path.stat().st_mtime_ns for path in (own / "index").glob("*.*.nk")}
    pictures["coins"].save(own / "photos" / "new.png")
    index = nk.load(own / "index")
    index.add([own / "photos" / "new.png", own / "photos" / "coffee.png"])
    index.remove("camera.png")
    index.save(own / "index")
    assert decoded == ["new.png"]
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert len(nk.load(own / "index")) == 5


@pytest.mark.parametrize("encoder", ["asmk", "hamming", {"method": "vlad", "words": 4}], ids=str)
def test_any_history_scores_as_a_fresh_build_does(encoder, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "LARGEST", 6)
    paths = [tmp_path / f"{at:02}.png" for at in range(14)]
    for at, path in enumerate(paths):
        pictures["gravel"].crop((9 * at, 0, 9 * at + 64, 64)).save(path)
    index = nk.PhotoIndex.build(paths[:3], encoder=encoder)
    for path in paths[3:]:
        index.add(path)
    index.remove([*paths[:4], paths[9]])
    index.add(paths[1])
    fresh = nk.PhotoIndex.build(index.paths, vocabulary=index.encoder)
    assert len(index) == 10
    assert scores(index, paths[5]) == pytest.approx(scores(fresh, paths[5]))
    assert len(index._state.segments) <= 4


def test_remove_takes_all_or_nothing_and_deletes_no_file(own):
    index = nk.load(own / "index")
    with pytest.raises(nk.InputError, match=r"other\.png is not in the index"):
        index.remove(["camera.png", "other.png"])
    with pytest.raises(nk.InputError, match="does not exist"):
        index.add(own / "typo.png")
    assert len(index) == 5
    index.remove(index.paths)
    index.save(own / "index")
    assert nk.load(own / "index").search(own / "photos" / "camera.png") == []
    assert len(nk.load(own / "index").update().added) == 5


def test_a_missing_or_empty_root_removes_nothing(own, decoded):
    index = nk.load(own / "index")
    index.save(own / "index")
    (own / "photos").rename(own / "elsewhere")
    with pytest.raises(nk.InputError, match="is missing"):
        index.update(out=own / "index", force=True)
    (own / "photos").mkdir()  # As a drive's mount point looks once it is unplugged.
    with pytest.raises(nk.InputError, match="5 of the 5 photos"):
        index.update(out=own / "index")
    assert len(index) == len(nk.load(own / "index")) == 5
    assert len(nk.load(own / "index").update(force=True).removed) == 5
    assert not any(index.update(own / "elsewhere").counts.values())
    assert (index.root, decoded) == (own / "elsewhere", [])


def test_the_root_follows_an_index_that_moves_with_it_and_no_other(own, library, tmp_path):
    assert nk.load(own / "index").root == own / "photos"
    shutil.copytree(library / "index", tmp_path / "alone")
    (tmp_path / "photos").mkdir()
    assert nk.load(tmp_path / "alone").root == library / "photos"


def test_an_unreadable_photo_keeps_its_entry(own):
    (own / "photos" / "camera.png").write_text("half synced")
    index = nk.load(own / "index")
    assert (list(index.update().skipped), len(index)) == (["camera.png"], 5)


def test_a_list_gains_no_photos_and_keeps_those_on_a_missing_drive(own, pictures, tmp_path):
    index = nk.PhotoIndex.build([own / "photos" / "camera.png", own / "photos" / "coffee.png"])
    (tmp_path / "drive").mkdir()
    pictures["coins"].save(tmp_path / "drive" / "far.png")
    index.add(tmp_path / "drive")
    assert index.search(pictures["coins"])[0].path == tmp_path / "drive" / "far.png"
    shutil.rmtree(tmp_path / "drive")
    done = index.update()
    assert (done.added, done.removed, len(done.skipped), len(index)) == ([], [], 1, 3)


def test_an_interrupted_run_resumes(own, pictures, monkeypatch, decoded):
    monkeypatch.setattr(building, "BATCH", 2)
    save, calls = folder.save, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return save(*arguments)

    monkeypatch.setattr(folder, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        nk.PhotoIndex.build(own / "photos", out=own / "new")
    assert len(nk.load(own / "new")) == 2
    decoded.clear()
    index = nk.PhotoIndex.build(own / "photos", out=own / "new")
    assert len(decoded) == 3
    assert scores(index, pictures["right"]) == scores(nk.load(own / "index"), pictures["right"])


@pytest.mark.parametrize("writes", range(4))
def test_a_save_that_stops_at_any_file_leaves_the_earlier_index(own, writes, monkeypatch):
    fresh = nk.PhotoIndex.build([own / "photos" / "camera.png"])
    write, left = saved.write, iter(range(writes))

    def failing(*arguments):
        if next(left, None) is None:
            raise OSError("the disk is full")
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(saved, "write", failing)
        with pytest.raises(OSError, match="disk is full"):
            fresh.save(own / "index")
    assert len(nk.load(own / "index")) == 5
    fresh.save(own / "index")
    assert (len(nk.load(own / "index")), len(list((own / "index").glob("*.nk")))) == (1, 4)


def test_a_stale_writer_is_refused_and_a_stale_reader_catches_up(own):
    first, second = nk.load(own / "index"), nk.load(own / "index")
    manifest = saved.read(own / "index" / "manifest.nk")
    first.remove(first.paths[:3])
    first.save(own / "index")
    with pytest.raises(nk.InputError, match="another program"):
        second.save(own / "index")
    assert names(nk.PhotoIndex.restore(manifest)) == names(first)


def test_nothing_else_is_overwritten_unasked(own, library):
    for out in (own / "photos", own / "photos" / "camera.png"):
        with pytest.raises(nk.InputError, match="is not a photo index"):
            nk.PhotoIndex.build(own / "photos", out=out, overwrite=True)
    for photos, settings, what in [
        (library, {}, "photos"),
        (own, {"encoder": "bof"}, "encoder"),
        (own, {"extractor": "orb"}, "extractor"),
        (own, {"max_size": 99}, "max_size"),
    ]:
        with pytest.raises(nk.InputError, match=f"differs in {what}"):
            nk.PhotoIndex.build(photos / "photos", out=own / "index", **settings)
    paths = nk.load(own / "index").paths
    nk.PhotoIndex.build(paths[:2], out=own / "list")
    with pytest.raises(nk.InputError, match="differs in photos"):
        nk.PhotoIndex.build(paths[1:], out=own / "list")
    assert len(nk.PhotoIndex.build(paths, out=own / "list").changes.added) == 3
    (own / "index" / "notes.nk").write_text("mine")
    nk.PhotoIndex.build(own / "photos", out=own / "index", encoder="bof", overwrite=True)
    assert nk.load(own / "index").encoder.method == "bof"
    assert (own / "index" / "notes.nk").read_text() == "mine"


@pytest.mark.parametrize("kind", ["manifest", "encoder", "photos", "sketches"])
@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
def test_damage_is_a_clear_error(own, kind, damage):
    path = next((own / "index").glob(f"*{kind}.nk"))
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content[:-50] if damage == "cut" else content)
    if damage == "delete":
        path.unlink()
    with pytest.raises(nk.InputError, match=path.name):
        nk.load(own / "index").search(own / "photos" / "camera.png")


def test_large_unsaved_segments_leave_memory_and_no_files(own, pictures, monkeypatch):
    monkeypatch.setattr(folder, "_WORTH_SPILLING", 0)
    monkeypatch.setattr(saved, "_MAPPED_FROM", 1)
    index = nk.load(own / "index")
    index.retrain(out=own / "other")
    assert len(os.listdir(own / "other")) == 5
    built = nk.PhotoIndex.build(own / "photos")
    assert nk.io.mapped.is_mapped(built._state.segments[0].sketches)
    assert scores(built, pictures["right"]) == scores(index, pictures["right"])


def test_an_outgrown_vocabulary_is_reported_and_retrained(pictures, tmp_path, cli):
    photos, out = tmp_path / "photos", tmp_path / "index"
    photos.mkdir()
    for at in range(9):
        pictures["gravel"].crop((20 * at, 0, 20 * at + 90, 90)).save(photos / f"{at}.png")
        if not at:
            cli("photos", "index", photos, "--out", out)
    words = len(nk.load(out).encoder.arrays["words"])
    assert "nearkin photos retrain" in cli("photos", "update", out)[2]
    (photos / "8.png").rename(tmp_path / "8.png")
    assert "update first" in cli("photos", "retrain", out)[2]
    assert cli("photos", "remove", out, "8.png")[0] == 0
    assert json.loads(cli("photos", "add", out, tmp_path / "8.png", "--json")[1])["photos"] == 9
    assert not json.loads(cli("photos", "retrain", out, "--json")[1])["outgrown"]
    assert len(nk.load(out).encoder.arrays["words"]) > 2 * words


def test_searches_go_on_while_the_index_changes(own):
    index, query = nk.load(own / "index"), np.array(Image.open(own / "photos" / "coffee.png"))
    with ThreadPoolExecutor(2) as pool:
        found = [pool.submit(index.search, query) for _ in range(8)]
        for _ in range(3):
            index.remove(["camera.png", "chelsea.png", "astronaut.png"])
            index.update(out=own / "index")
    assert {each.result()[0].name for each in found} == {"coffee.png"}


def test_a_subfolder_can_be_removed_as_it_was_added(own, cli):
    for name in ("2020/a.png", "2020/may/b.png", "2020 b/two\nlines.png"):
        (path := own / "photos" / name).parent.mkdir(exist_ok=True)
        path.write_bytes((own / "photos" / "coffee.png").read_bytes())
    cli("photos", "update", own / "index")
    assert cli("photos", "remove", own / "index", own / "photos" / "2020")[0] == 0
    index = nk.load(own / "index")
    assert len(index) == 6
    assert "2020 b/two\\nlines.png" in cli("photos", "search", own / "index", path)[1]
    with pytest.raises(nk.InputError, match="wanted the paths"):
        index.remove(index.search(path)[0])
