import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

import nearkin as nk
from nearkin.io import photos
from nearkin.io.folders import list_folder
from nearkin.io.images import as_image, as_mask, to_grey, write_image
from nearkin.io.tables import read_matrix, read_rows

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
DEEP = np.random.default_rng(0).integers(0, 65536, (20, 30, 3), np.uint16)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def tags(turn):
    exif = Image.Exif()
    exif.update({0x0112: turn, 0x010F: "Maker"})
    return exif


@pytest.mark.parametrize(
    "variant",
    [
        RGB / 255,
        RGB.astype(np.float32),
        RGB.astype(np.uint16) * 257,
        RGB.astype(np.int64),
        np.dstack([RGB, np.full((20, 30), 9, np.uint8)]),
    ],
)
def test_every_form_of_a_photo_has_the_same_brightness(variant):
    grey = to_grey(as_image(variant))
    np.testing.assert_allclose(
        grey * (1 if grey.dtype == np.uint8 else 255), to_grey(RGB), atol=0.6
    )


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("CMYK", "tif"), ("1", "bmp")])
def test_palette_and_print_modes_read_as_they_look(tmp_path, mode, suffix):
    photo = Image.fromarray(RGB).convert(mode)
    photo.save(path := tmp_path / f"фото 1.{suffix.upper()}")
    np.testing.assert_array_equal(as_image(path), photo.convert("L" if mode == "1" else "RGB"))


@pytest.mark.parametrize("turn", range(1, 9))
def test_photos_are_upright_at_both_depths(tmp_path, turn):
    Image.fromarray(RGB).save(shallow := tmp_path / "a.png", exif=tags(turn))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(shallow)))
    np.testing.assert_array_equal(as_image(shallow), upright)
    np.testing.assert_array_equal(as_image(Image.open(shallow)), upright)
    deep = tmp_path / "b.png"
    photos._write_deep_colour(deep, "PNG", RGB * np.uint16(257), {"exif": tags(turn).tobytes()})
    np.testing.assert_array_equal(as_image(deep), upright * np.uint16(257))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("pixels", [DEEP, DEEP[..., 0]], ids=["colour", "grey"])
def test_sixteen_bits_survive(tmp_path, suffix, pixels):
    write_image(path := tmp_path / f"a.{suffix}", pixels)
    np.testing.assert_array_equal(imagecodecs.imread(path), pixels)
    np.testing.assert_array_equal(as_image(path), pixels)


@pytest.mark.parametrize(("suffix", "pixels"), [("jpg", RGB), ("png", DEEP), ("tif", RGB)])
def test_an_edit_keeps_the_profile_and_exif_with_the_orientation_reset(tmp_path, suffix, pixels):
    Image.fromarray(RGB).save(source := tmp_path / "a.jpg", exif=tags(6), icc_profile=PROFILE)
    write_image(path := tmp_path / f"b.{suffix}", pixels, like=source)
    with Image.open(path) as written:
        assert written.info["icc_profile"] == PROFILE
        assert (written.getexif()[0x010F], written.getexif().get(0x0112, 1)) == ("Maker", 1)


def test_heic_is_written_and_read(tmp_path):
    smooth = np.dstack([np.tile(np.arange(64, dtype=np.uint8) * 3, (48, 1))] * 3)
    write_image(tmp_path / "a.HEIC", smooth)
    np.testing.assert_allclose(as_image(tmp_path / "a.HEIC"), smooth, atol=4)


def test_our_size_limit_stands_in_for_pillows(tmp_path, monkeypatch):
    Image.fromarray(RGB).save(path := tmp_path / "a.tif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert as_image(path).shape == RGB.shape
    assert Image.MAX_IMAGE_PIXELS == 10
    monkeypatch.setattr(photos, "MOST_PIXELS", 599)
    with pytest.raises(nk.TooLargeError, match="600 pixels"):
        as_image(path)


def test_bad_files_are_named(tmp_path):
    Image.fromarray(RGB).save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:-200])
    (tmp_path / "text.jpg").write_text("hello")
    for name, why in {
        "cut.jpg": "cut short",
        "text.jpg": "not an image",
        "no.jpg": "exist",
    }.items():
        with pytest.raises(nk.InputError, match=f"{name}.*{why}"):
            as_image(tmp_path / name)


HOLE = np.arange(600).reshape(20, 30) % 7 == 0


@pytest.mark.parametrize(
    "mask",
    [
        HOLE,
        HOLE * 1,
        HOLE * 255.0,
        np.where(HOLE, 250, 6).astype(np.uint8),
        np.dstack([HOLE * 255, HOLE * 0, HOLE * 0]),
        np.dstack([HOLE * 255] * 3 + [np.full(HOLE.shape, 255)]),
        np.dstack([HOLE * 0] * 3 + [HOLE * 255]),
    ],
)
def test_every_form_of_a_mask_means_the_same(mask):
    np.testing.assert_array_equal(as_mask(mask, RGB.shape), HOLE)


def test_a_mask_of_another_size_is_an_error():
    with pytest.raises(nk.InputError, match=r"\(30, 20\); wanted \(20, 30\)"):
        as_mask(HOLE.T, RGB.shape)


def test_a_library_is_listed_at_any_depth(tmp_path):
    for name in ("b.JPG", "2024/a b.heic", "2024/clip.mov", "b.xmp", "._b.JPG", ".trash/c.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list_folder(tmp_path) == (["2024/a b.heic", "b.JPG"], 2)


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n3 4.5",
        "\ufeffCamera 1\r\n\r\n1,2,\r\n3,4.5 # last\r\n",
        "[[1, 2], [3, 4.5]]",
        "1;2\n3\t4.5",
    ],
)
def test_a_matrix_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "m.txt").write_bytes(text.encode())
    assert read_matrix(tmp_path / "m.txt", 2, 2).tolist() == [[1, 2], [3, 4.5]]


def test_decimal_commas_get_a_message(tmp_path):
    (tmp_path / "m.txt").write_text("1;2\n3;4,5")
    with pytest.raises(nk.FormatError, match="decimal points"):
        read_matrix(tmp_path / "m.txt", 2, 2)


@pytest.mark.parametrize(
    "line", ['"a 1.png"  b.png', "a 1.png, b.png,", "a 1.png\tb.png", "a 1.png;b.png"]
)
def test_rows_split_at_any_separator(tmp_path, line):
    (tmp_path / "t.csv").write_text(f"# note\n,,\n{line}\n")
    assert read_rows(tmp_path / "t.csv") == [(3, ["a 1.png", "b.png"])]


def test_a_sixteen_bit_ppm_keeps_its_depth(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 65536, (4, 5, 3)).astype(">u2")
    (tmp_path / "raw.ppm").write_bytes(b"P6 5 4 65535\n" + pixels.tobytes())
    np.testing.assert_array_equal(as_image(tmp_path / "raw.ppm"), pixels)
    (tmp_path / "cut.ppm").write_bytes(b"P6 5 4 65535\n" + pixels.tobytes()[:-2])
    with pytest.raises(nk.FormatError):
        as_image(tmp_path / "cut.ppm")


def test_every_label_of_a_mask_is_set():
    assert as_mask(np.uint8([[0, 1, 2]]), (1, 3)).tolist() == [[False, True, True]]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_tiff_keeps_one_wide_channel(tmp_path, dtype):
    depths = np.array([[-3, 0, 70_000]], dtype)
    write_image(tmp_path / "depth.tif", depths)
    np.testing.assert_array_equal(as_image(tmp_path / "depth.tif"), depths)
