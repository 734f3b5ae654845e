"""Photo files, through Pillow: read upright and at full depth, written with their metadata."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from nearkin.arrays import Array
from nearkin.errors import FormatError, InputError, TooLargeError
from nearkin.io.files import PathLike, existing_file, replacing

MOST_PIXELS = 500_000_000
_ORIENTATION = 0x0112
_HEIF_SUFFIXES = (".heic", ".heif", ".hif")
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_limit_lock = threading.Lock()


@functools.cache
def _enable_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()  # type: ignore[attr-defined,unused-ignore]


@contextlib.contextmanager
def _own_size_limit() -> Iterator[None]:
    """Lift, for a moment, Pillow's process-wide limit, which refuses a phone's largest photos."""
    with _limit_lock:
        earlier, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = earlier


@contextlib.contextmanager
def open_photo(path: PathLike) -> Iterator[ImageFile.ImageFile]:
    """Open a photo without decoding it. Any failure to read it becomes a :class:`FormatError`."""
    with existing_file(path).open("rb") as file:
        if file.read(8)[4:] == b"ftyp":
            _enable_heif()
        try:
            with _own_size_limit():
                photo = Image.open(file)
            count = photo.width * photo.height
            if count > MOST_PIXELS:
                raise TooLargeError(f"{path} has {count:,} pixels; the limit is {MOST_PIXELS:,}")
            large = count > (Image.MAX_IMAGE_PIXELS or MOST_PIXELS) and photo.format != "JPEG"
            with _own_size_limit() if large else contextlib.nullcontext():
                yield photo
        except InputError:
            raise
        except UnidentifiedImageError as error:
            raise FormatError(f"{path} is not an image in a known format") from error
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
            raise FormatError(f"{path} is damaged or cut short: {error}") from error


def orientation(photo: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8; from 5 up, viewers swap the width and the height."""
    value = photo.getexif().get(_ORIENTATION, 1)
    return int(value) if value in range(1, 9) else 1


def pixels_of(photo: Image.Image) -> Array:
    """Return a Pillow image upright, as grey or RGB with any alpha last."""
    if orientation(photo) != 1:
        photo = ImageOps.exif_transpose(photo)
    if photo.mode not in _PLAIN_MODES:
        colour = "RGBA" if photo.has_transparency_data else "RGB"
        photo = photo.convert("L" if photo.mode == "1" else colour)
    return np.asarray(photo)


def _is_deep_colour(photo: ImageFile.ImageFile) -> bool:
    """Return whether Pillow would cut this file's 16-bit channels to 8 bits."""
    if len(photo.getbands()) == 1:
        return False
    return any(
        ";16" in str(tile.args) or (tile.codec_name == "ppm" and "65535" in str(tile.args))
        for tile in photo.tile
    ) and photo.format in ("PNG", "TIFF", "PPM")


def read_photo(path: PathLike) -> Array:
    """Return a file's pixels, as a viewer shows them: (H, W) or (H, W, C), in RGB order."""
    with open_photo(path) as photo:
        if not _is_deep_colour(photo):
            return pixels_of(photo)
        if photo.format == "PPM":  # Its samples follow the header, uncompressed.
            shape, start = (photo.height, photo.width, 3), photo.tile[0].offset
            samples = np.fromfile(path, ">u2", math.prod(shape), offset=start)
            return samples.reshape(shape).astype(np.uint16)
        import imagecodecs

        decode = getattr(imagecodecs, f"{str(photo.format).lower()}_decode")
        pixels: Array = decode(Path(path).read_bytes())
        if pixels.shape[:2] != (photo.height, photo.width) and pixels.shape[0] <= 4:
            pixels = np.moveaxis(pixels, 0, -1)  # A TIFF stored plane by plane.
        turn = orientation(photo)
    pixels = pixels.swapaxes(0, 1) if turn >= 5 else pixels
    return pixels[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]


def _metadata(path: PathLike) -> dict[str, Any]:
    with open_photo(path) as photo:
        exif = photo.getexif()
        # A TIFF's EXIF also describes its own strips, which mean nothing in another file.
        for tag in (_ORIENTATION, *range(256, 260), 262, 273, *range(277, 280), 284, 317, 338, 339):
            exif.pop(tag, None)
        kept: dict[str, Any] = {"exif": exif.tobytes()} if exif else {}
        if photo.info.get("icc_profile") and photo.mode != "CMYK":
            kept["icc_profile"] = photo.info["icc_profile"]
        return kept


def write_photo(path: PathLike, pixels: Array, like: PathLike | None = None) -> None:
    """Write uint8 or uint16 pixels, with the colour profile and EXIF of the file ``like``."""
    suffix = Path(path).suffix.lower()
    if suffix in _HEIF_SUFFIXES:
        _enable_heif()
    Image.preinit()
    kind = Image.EXTENSION.get(suffix) or Image.registered_extensions().get(suffix)
    if kind not in Image.SAVE:
        raise InputError(f"cannot write {os.fspath(path)}: wanted a suffix such as .png or .jpg")
    if pixels.dtype == np.uint16 and kind not in ("PNG", "TIFF"):
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    kept = {} if like is None else _metadata(like)
    with replacing(path) as scratch:
        if pixels.dtype == np.uint16 and pixels.ndim == 3:
            _write_deep_colour(scratch, kind, pixels, kept)
            return
        photo = Image.fromarray(pixels)
        if kind == "JPEG" and photo.mode in ("LA", "RGBA"):
            photo = photo.convert(photo.mode[:-1])
        speed = (
            {"compress_level": 1} if kind == "PNG" else {} if kind == "TIFF" else {"quality": 95}
        )
        photo.save(scratch, kind, **speed, **kept)


def _write_deep_colour(path: Path, kind: str, pixels: Array, kept: dict[str, Any]) -> None:
    import imagecodecs
    from PIL.PngImagePlugin import putchunk

    pixels = np.ascontiguousarray(pixels)
    if kind == "TIFF":
        colour = "rgb" if pixels.shape[2] > 2 else "minisblack"
        profile = kept.get("icc_profile")
        path.write_bytes(imagecodecs.tiff_encode(pixels, photometric=colour, iccprofile=profile))
        return
    encoded = bytes(imagecodecs.png_encode(pixels, level=1))
    header_end = 33  # The signature and IHDR, which other chunks may follow.
    with path.open("wb") as file:
        file.write(encoded[:header_end])
        if "icc_profile" in kept:
            putchunk(file, b"iCCP", b"ICC\0\0" + imagecodecs.zlib_encode(kept["icc_profile"]))
        if "exif" in kept:
            putchunk(file, b"eXIf", kept["exif"].removeprefix(b"Exif\0\0"))
        file.write(encoded[header_end:])
