"""Photos read at a reduced size, with their keypoints put back into the original's pixels."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

import nearkin as nk
from nearkin import dispatch, options
from nearkin.arrays import Array, as_array
from nearkin.io import photos
from nearkin.io.files import PathLike
from nearkin.io.images import as_image, to_bytes
from nearkin.kinds.encoders import plain_choice
from nearkin_plugins.kernels.pyramid import resize

# A JPEG decodes fastest at a half, a quarter or an eighth, which may fall this far short.
_SHORTFALL = 0.85
# A cap keeps the strongest keypoints anyway, so a low threshold only helps dim and smooth photos.
_SIFT_CONTRAST = 0.015


class Reduced(NamedTuple):
    """Upright uint8 pixels, grey or RGB, with any transparency laid on white.

    Attributes
    ----------
    size
        The original's (width, height).
    box
        The left, top, right and bottom edges of what the pixels show, in the original's pixels
        from its corner.
    """

    pixels: Array
    size: tuple[int, int]
    box: tuple[float, ...]

    def features(self, extractor: nk.Choice, context: nk.Context) -> nk.Features:
        """Return the features, with points and scales in the original's pixels."""
        found = nk.extract_features(self.pixels, method=extractor, progress=False, context=context)
        if not self.pixels.size or self.pixels.shape[1::-1] == self.size:
            return found.replace(image_size=self.size)
        corner, far = np.array(self.box, found.points.dtype).reshape(2, 2)
        zoom = (far - corner) / np.array(self.pixels.shape[1::-1], found.points.dtype)
        return found.replace(
            points=(found.points + 0.5) * zoom + corner - 0.5,
            scales=None if found.scales is None else found.scales * zoom.mean(),
            image_size=self.size,
        )


def fixed_extractor(choice: nk.Choice, most: int | None = None) -> dict[str, Any]:
    """Return an extractor's name and all its options; unless told, it keeps ``most`` keypoints."""
    name, given = dispatch.split("extractors", choice, {})
    if name == "auto":
        problem = nk.ExtractionProblem(np.zeros((480, 640, 3), np.uint8))
        name = dispatch.select("extractors", name, problem, given).name
    known = options.field_types(dispatch.candidates("extractors", name)[0].method.options)
    defaults: dict[str, Any] = {"max_features": most} if most and "max_features" in known else {}
    if most and name == "sift":
        defaults["contrast_threshold"] = _SIFT_CONTRAST
    return plain_choice(dispatch.candidates("extractors", name, defaults | given)[0])


def _box(region: ArrayLike | None, size: tuple[int, int]) -> tuple[float, ...]:
    if region is None:
        return 0, 0, *size
    given = as_array(region, "region", np.float64, (4,))
    left, top, right, bottom = given.clip(0, size * 2).tolist()
    if right - left < 1 or bottom - top < 1:
        raise nk.InputError(
            f"region is {given.tolist()}; wanted (left, top, right, bottom) with some of the "
            f"{size[0]} x {size[1]} photo inside"
        )
    return left, top, right, bottom


def _decoded(path: PathLike, most: int, region: ArrayLike | None) -> tuple[Array, tuple[int, int]]:
    """Return a file's pixels, perhaps reduced by the decoder, and its true upright size."""
    with photos.open_photo(path) as photo:
        if photo.format in ("JPEG", "MPO"):
            size = (photo.height, photo.width) if photos.orientation(photo) >= 5 else photo.size
            left, top, right, bottom = _box(region, size)
            share = min(1, _SHORTFALL * most / max(right - left, bottom - top))
            least = math.ceil(photo.width * share), math.ceil(photo.height * share)
            drafted = photo.draft(None, least)
            if drafted and drafted[1][2:] != photo.size:  # The last blocks reach past the edge.
                whole = photo.resize(photo.size, Image.Resampling.BILINEAR, drafted[1])
                return photos.pixels_of(whole), size
            return photos.pixels_of(photo), size
    pixels = as_image(path)
    return pixels, (pixels.shape[1], pixels.shape[0])


def _opaque(pixels: Array) -> Array:
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        alpha = pixels[..., -1:].astype(np.uint16)
        pixels = (255 - ((255 - pixels[..., :-1]) * alpha + 127) // 255).astype(np.uint8)
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def read_reduced(
    image: nk.ImageLike, most: int, context: nk.Context, region: ArrayLike | None = None
) -> Reduced:
    """Return a photo, or its (left, top, right, bottom) region, with no side over ``most``."""
    if isinstance(image, str | os.PathLike):
        pixels, size = _decoded(image, most, region)
    else:
        pixels = as_image(image)
        size = pixels.shape[1], pixels.shape[0]
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        raise nk.InputError(f"image has shape {pixels.shape}; wanted 1 to 4 channels last")
    pixels, box = to_bytes(pixels), _box(region, size)
    if region is not None:
        zoom = np.tile(np.divide(pixels.shape[1::-1], size), 2)
        edges = np.multiply(box, zoom)
        left, top, right, bottom = whole = np.r_[np.floor(edges[:2]), np.ceil(edges[2:] - 1e-6)]
        pixels, box = pixels[int(top) : int(bottom), int(left) : int(right)], tuple(whole / zoom)
    pixels = _opaque(pixels)
    if pixels.size and (longer := max(pixels.shape[:2])) > most:
        shape = tuple(max(1, round(side * most / longer)) for side in pixels.shape[:2])
        pixels = resize(pixels, shape, context)
    return Reduced(pixels, size, box)
