"""The image boundary: a path, a Pillow image or an array, as checked pixels."""

import os
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image

from nearkin.arrays import Array, as_array
from nearkin.errors import InputError
from nearkin.io import photos
from nearkin.io.files import PathLike

ImageLike: TypeAlias = PathLike | Image.Image | Array

_FEWEST_SHADES = 32  # A mask that stays under this holds labels, not shades.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_image(image: ImageLike, name: str = "image") -> Array:
    """Return upright, contiguous, finite pixels, (H, W) or (H, W, C), in their own dtype."""
    if isinstance(image, str | os.PathLike):
        image = photos.read_photo(image)
    elif isinstance(image, Image.Image):
        image = photos.pixels_of(image)
    pixels = as_array(image, name)
    if pixels.ndim not in (2, 3) or pixels.shape[2:] == (0,):
        raise InputError(f"{name} has shape {pixels.shape}; wanted (H, W) or (H, W, C)")
    return pixels


def as_mask(mask: ImageLike, shape: tuple[int, ...], name: str = "mask") -> Array:
    """Return a bool (H, W) mask, from bool, 0/1, 0/255 or a painted picture.

    A pixel is set where it is over half of the mask's brightest value, so that JPEG noise sets
    none; among small whole numbers, such as labels, wherever it is over 0.
    In a picture with transparency, the mask is what was painted: the opaque part.
    """
    pixels = as_image(mask, name)
    if pixels.shape[:2] != tuple(shape[:2]):
        raise InputError(f"{name} has shape {pixels.shape[:2]}; wanted {tuple(shape[:2])}")
    if pixels.ndim == 3:
        alpha = pixels[..., -1] if pixels.shape[2] in (2, 4) else None
        if alpha is not None and alpha.size and alpha.min() < alpha.max() / 2:
            pixels = alpha
        else:
            pixels = without_alpha(pixels).max(axis=2)
    if pixels.dtype == bool:
        return pixels
    brightest = pixels.max(initial=0)
    is_labels = pixels.dtype.kind in "iu" and brightest < _FEWEST_SHADES
    return np.asarray(pixels > (0 if is_labels else brightest / 2))


def without_alpha(pixels: Array) -> Array:
    """Return a view of the grey or RGB channels of a photo with up to four."""
    return pixels[..., :-1] if pixels.ndim == 3 and pixels.shape[2] in (2, 4) else pixels


def white_level(pixels: Array) -> float:
    """Return the value of white: 255 for bytes, else the least of 1, 255, 4095 and 65535 that fits.

    Floats may overshoot by half, as after noise or sharpening. Past 65535, it is the maximum.
    """
    if pixels.dtype in (np.uint8, bool):
        return 255.0 if pixels.dtype == np.uint8 else 1.0
    highest = float(pixels.max(initial=0))
    slack = 1.5 if pixels.dtype.kind == "f" else 1.0
    return next((w for w in (1.0, 255.0, 4095.0, 65535.0) if highest <= w * slack), highest)


def to_grey(pixels: Array) -> Array:
    """Return a photo's brightness: uint8 if it was, else float32 with white at 1."""
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        raise InputError(f"image has shape {pixels.shape}; wanted (H, W), or 1 to 4 channels last")
    colours = without_alpha(pixels)
    if colours.ndim == 3 and colours.shape[2] == 1:
        colours = colours[..., 0]
    if pixels.dtype == np.uint8:
        if colours.ndim == 2:
            return np.ascontiguousarray(colours)
        if pixels.size:
            return np.asarray(Image.fromarray(pixels).convert("L"))
    grey: Array = (
        colours / white_level(colours) if colours.dtype == np.float64 else colours
    ).astype(np.float32)
    if colours.dtype != np.float64:
        grey /= np.float32(white_level(colours))
    return np.einsum("ijk,k->ij", grey, _LUMA) if grey.ndim == 3 else grey


def to_dtype(values: Array, dtype: DTypeLike) -> Array:
    """Return computed pixels in an input's dtype, rounded and clipped if that is an integer."""
    wanted = np.dtype(dtype)
    if wanted.kind == "b":
        return values > 0.5
    if wanted.kind in "iu" and values.dtype != wanted:
        limits = np.iinfo(wanted.name)
        values = np.rint(values)
        np.clip(values, limits.min, limits.max, out=values)
    return values.astype(wanted, copy=False)


def to_bytes(pixels: Array) -> Array:
    """Return pixels as uint8, with white at 255."""
    if pixels.dtype == np.uint8:
        return pixels
    return to_dtype(pixels * np.float32(255 / white_level(pixels)), np.uint8)


def write_image(path: PathLike, image: ImageLike, like: ImageLike | None = None) -> None:
    """Write an image in the format that its suffix names, never leaving half a file.

    If ``like`` is the path of the photo that it was made from, that photo's colour profile and
    EXIF are kept, with the orientation reset. PNG and TIFF keep 16 bits; TIFF, also one
    channel of float32 or int32.
    """
    pixels = as_image(image)
    if not pixels.size or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise InputError(f"cannot write an image of shape {pixels.shape} to {os.fspath(path)}")
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    source = like if isinstance(like, str | os.PathLike) else None
    is_tiff = os.fspath(path).lower().endswith((".tif", ".tiff"))
    if is_tiff and pixels.ndim == 2 and pixels.dtype in (np.float32, np.int32):
        photos.write_photo(path, pixels, source)
    else:
        photos.write_photo(path, pixels if pixels.dtype == np.uint16 else to_bytes(pixels), source)
