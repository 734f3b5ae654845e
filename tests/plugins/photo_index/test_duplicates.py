"""People delete from these lists, so nothing that differs may be called a copy."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

import nearkin as nk


def groups(found):
    return [(g.kind, g.largest.name, sorted(p.name for p in g.others)) for g in found]


def test_identical_files_copies_and_similar_shots_are_told_apart(own, pictures, cli):
    photos, cat = own / "photos", pictures["chelsea"]
    shutil.copy(photos / "coffee.png", photos / "coffee (1).png")
    cat.save(photos / "cat.jpg", quality=60)
    shutil.copy(photos / "cat.jpg", photos / "cat again.jpg")
    cat.resize((150, 100), Image.Resampling.LANCZOS).save(photos / "small.webp", quality=85)
    pictures["right"].resize((250, 169)).save(photos / "right.png")
    before = sorted(photos.iterdir())
    cli("photos", "update", own / "index")
    assert groups(nk.load(own / "index").duplicates()) == [
        ("identical", "coffee.png", ["coffee (1).png"]),
        ("identical", "cat.jpg", ["cat again.jpg"]),
        ("copy", "chelsea.png", ["cat.jpg", "small.webp"]),
        ("similar", "motorcycle_left.png", ["right.png"]),
    ]
    flags = "--no-similar", "--json", "--out", own / "sheet.html"
    listed = json.loads(cli("photos", "duplicates", own / "index", *flags)[1])
    assert [group["kind"] for group in listed] == ["identical", "identical", "copy"]
    assert (own / "sheet.html").read_text().count("<img") == 7
    assert sorted(photos.iterdir()) == before


def page(amount):
    picture = Image.new("L", (400, 300), 255)
    for line in range(12):
        text = f"Line {line}: the amount due is {amount if line == 7 else 100} euros"
        ImageDraw.Draw(picture).text((10, 10 + 23 * line), text, font_size=14)
    return picture


def marked(picture):
    picture = picture.copy()
    ImageDraw.Draw(picture).text((120, 80), "x", "blue")
    return picture


def cut_out(picture):
    picture = picture.copy()
    picture.putalpha(Image.radial_gradient("L").resize(picture.size))
    return picture


def dark(seed):
    glow = np.array(Image.radial_gradient("L")) / 20
    return Image.fromarray(np.random.default_rng(seed).poisson(3 + glow).astype(np.uint8))


def taken(time):
    exif = Image.Exif()
    exif[0x0110] = "Camera"
    exif.get_ifd(0x8769)[0x9003] = time
    return {"exif": exif}


def test_nothing_that_differs_is_a_copy(pictures, tmp_path):
    cup = pictures["coffee"]
    different = {
        "cup.png": (cup, taken("2024:05:01 10:00:00")),
        "next second.png": (cup, taken("2024:05:01 10:00:01")),
        "grey.png": (cup.convert("L"), {}),
        "brighter.png": (ImageEnhance.Brightness(cup).enhance(1.08), {}),
        "marked.png": (marked(cup), {}),
        "cropped.png": (cup.crop((3, 2, 256, 171)), {}),
        "squashed.png": (cup.resize((240, 171)), {}),
        "cut out.png": (cut_out(cup), {}),
        "pages.tif": (cup, {"save_all": True, "append_images": [pictures["coins"].copy()]}),
        "138.png": (page(138), {}),
        "133.png": (page(133), {}),
    }
    for name, (picture, settings) in different.items():
        picture.save(tmp_path / name, **settings)
    assert groups(nk.PhotoIndex.build(tmp_path).duplicates(similar=False)) == []


@pytest.mark.parametrize("rerank", [True, False])
def test_dark_and_blank_frames_are_not_even_similar(rerank, tmp_path):
    for seed in range(4):
        dark(seed).save(tmp_path / f"dark {seed}.jpg")
        Image.new("L", (99, 99), seed).save(tmp_path / f"blank {seed}.png")
    assert groups(nk.PhotoIndex.build(tmp_path, rerank=rerank).duplicates()) == []


def test_small_steps_make_no_chain(pictures, tmp_path):
    for step in range(12):
        crop = pictures["astronaut"].crop((5 * step, 0, 5 * step + 180, 200 - step))
        crop.save(tmp_path / f"{step}.png")
    found = nk.PhotoIndex.build(tmp_path).duplicates()
    assert len(found) > 1
    for group in found:
        assert all(0 < int(path.stem) - int(group.largest.stem) < 8 for path in group.others)


def test_many_copies_make_one_group(pictures, tmp_path):
    for quality in range(66, 96):
        pictures["coins"].reduce(3).save(tmp_path / f"{quality}.jpg", quality=quality)
    found = nk.PhotoIndex.build(tmp_path, rerank=False).duplicates()
    assert [(g.kind, g.largest.name, len(g.others)) for g in found] == [("copy", "95.jpg", 29)]


def test_a_link_is_no_duplicate_of_its_file(own):
    photos = own / "photos"
    (photos / "a.png").symlink_to(photos / "coffee.png")
    os.link(photos / "camera.png", photos / "b.png")
    (own / "alias").symlink_to(photos)
    index = nk.load(own / "index")
    index.update()
    index.add(own / "alias" / "chelsea.png")
    assert (len(index), index.duplicates()) == (7, [])


def test_a_photo_that_changed_or_went_since_indexing_is_left_out(own, pictures, cli):
    photos = own / "photos"
    for name in ("coffee", "camera", "chelsea"):
        shutil.copy(photos / f"{name}.png", photos / f"{name} 2.png")
    index = nk.PhotoIndex.build(photos, out=own / "index")
    (photos / "coffee.png").unlink()
    pictures["camera"].reduce(2).save(photos / "camera.png")
    os.utime(photos / "chelsea.png", (1, 1))
    found = index.duplicates()
    assert groups(found) == [("identical", "chelsea.png", ["chelsea 2.png"])]
    assert [path.name for path in found.stale] == ["camera.png", "coffee.png"]
    assert "2 photos are missing or have changed" in cli("photos", "duplicates", own / "index")[2]


def test_transparency_and_depth_are_not_lost_to_a_copy(pictures, tmp_path):
    cut = cut_out(pictures["coffee"])
    cut.save(tmp_path / "cut.png")
    cut.resize((128, 86), Image.Resampling.LANCZOS).save(tmp_path / "cut small.png")
    flat = Image.alpha_composite(Image.new("RGBA", cut.size, "white"), cut)
    flat.convert("RGB").save(tmp_path / "flat.bmp")
    for word in ("draft", "final"):
        titled = pictures["chelsea"].convert("RGBA")
        titled.paste((0, 0, 0, 0), (0, 0, titled.width, 50))
        ImageDraw.Draw(titled).text((9, 9), word, "white", font_size=30)
        titled.save(tmp_path / f"{word}.png")
    camera = pictures["camera"].convert("L")
    Image.fromarray(np.uint16(camera) * 256 + 99).save(tmp_path / "deep.png")
    camera.resize((camera.width + 8, camera.height + 8)).save(tmp_path / "shallow.png")
    found = nk.PhotoIndex.build(tmp_path).duplicates(similar=False)
    assert groups(found) == [("copy", "cut.png", ["cut small.png"])]
