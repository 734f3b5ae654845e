"""The files of dense fields: Middlebury's ``.flo`` for offsets, and ``.pfm`` for disparities.

In both directions, an unknown value is infinity.
"""

import struct

import numpy as np
from PIL import Image

from nearkin.arrays import Array, require_memory
from nearkin.errors import FormatError, InputError
from nearkin.io.files import PathLike, existing_file, replacing

_HEADER = struct.Struct("<4sii")
_TAG = b"PIEH"
_LARGEST_KNOWN = 1e9
_UNKNOWN = np.float32(1e10)


def _require_pixels(path: PathLike, values: Array) -> None:
    if not values.size:
        raise InputError(f"cannot write {path}: a field of shape {values.shape} has no pixels")


def read_flo(path: PathLike) -> Array:
    """Return the float32 (H, W, 2) offsets in a ``.flo`` file."""
    size = existing_file(path).stat().st_size
    with open(path, "rb") as file:
        tag, width, height = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\xff"))
        if tag != _TAG:
            raise FormatError(f"{path} is not a .flo file: it starts with {tag!r}, not {_TAG!r}")
        if min(width, height) < 1 or size != _HEADER.size + 8 * width * height:
            raise FormatError(
                f"{path} is damaged: its {size:,} bytes do not hold a {width} x {height} field"
            )
        require_memory(2 * size, f"reading {path}")
        offsets = np.fromfile(file, "<f4").astype(np.float32, copy=False).reshape(height, width, 2)
    offsets[~(np.abs(offsets) <= _LARGEST_KNOWN)] = np.inf
    return offsets


def write_flo(path: PathLike, offsets: Array) -> None:
    """Write (H, W, 2) offsets as a ``.flo`` file."""
    _require_pixels(path, offsets)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(_HEADER.pack(_TAG, offsets.shape[1], offsets.shape[0]))
        np.where(np.isinf(offsets), _UNKNOWN, offsets).astype("<f4").tofile(file)


def read_pfm(path: PathLike) -> Array:
    """Return the float32 (H, W) values in a grey ``.pfm`` file."""
    existing_file(path)
    try:
        with Image.open(path, formats=["PPM"]) as image:
            if image.mode != "F":
                raise ValueError("it does not hold floats")
            values = np.array(image, np.float32)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FormatError(f"cannot read {path} as a grey .pfm file: {error}") from error
    values[~np.isfinite(values)] = np.inf
    return values


def write_pfm(path: PathLike, values: Array) -> None:
    """Write (H, W) values as a grey ``.pfm`` file."""
    _require_pixels(path, values)
    with replacing(path) as scratch:
        Image.fromarray(values.astype(np.float32)).save(scratch, "PPM")
