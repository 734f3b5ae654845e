"""Whether one photo is a resized or re-encoded copy of another, judged from the files themselves.

A copy differs a little everywhere; an edit or another shot differs a lot somewhere. So the test is
on the worst place, at nearly the smaller photo's full resolution. People delete on the strength of
it, so every doubt counts against: photos with no detail, such as dark frames, are never copies.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.images import as_image, to_bytes
from nearkin.io.photos import open_photo
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.kernels.reduced import read_reduced
from nearkin_plugins.photo_index.describing import in_colour

_LONGEST_SIDE = 4096
_SHORTEST_SIDE = 32
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TIMES = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal


class Tolerance(NamedTuple):
    """How far two shrunk pictures may differ: in levels, plus a share of the local contrast."""

    shrink: int
    levels: float
    share: float


# Compression leaves errors that average out over a few pixels, and keeps less of the colour.
_IN_BRIGHTNESS = Tolerance(3, 9, 0.2), Tolerance(12, 3.5, 0.08)
_IN_COLOUR = Tolerance(12, 9, 0.2)
_ROUNDING, _WORST_OVER_USUAL = 0.15, 3
_MOST_SAMPLED = 100_003
_LEAST_DETAIL = 1.0  # levels, root mean square
_LEAST_CORRELATION = 0.95


def _header(path: Path) -> tuple[list[str], bool]:
    """Return when a photo was taken, to the second and within it, and whether it has more pages."""
    with open_photo(path) as photo:
        exif = photo.getexif().get_ifd(ExifTags.IFD.Exif)
        # A phone's JPEG may hold a preview or a depth map as a second picture.
        has_pages = photo.format != "MPO" and getattr(photo, "n_frames", 1) > 1
        return [str(exif.get(tag, "")).strip("\0 ") for tag in _TIMES], has_pages


def _shrunk(picture: Array, factor: int, context: nk.Context) -> Array:
    return resize(picture, tuple(max(2, side // factor) for side in picture.shape[:2]), context)


def _contrast(picture: Array) -> Array:
    """Return the range of each 3 x 3 neighbourhood."""
    high = low = np.pad(picture, [(1, 1), (1, 1), *[(0, 0)] * (picture.ndim - 2)], "edge")
    for _ in range(2):
        high = np.maximum(np.maximum(high[:-2], high[2:]), high[1:-1]).swapaxes(0, 1)
        low = np.minimum(np.minimum(low[:-2], low[2:]), low[1:-1]).swapaxes(0, 1)
    return np.asarray(high - low)


def _excess(a: Array, b: Array, tolerance: Tolerance) -> float:
    """Return the worst difference, as a multiple of what is allowed there.

    Less is allowed where the rest differs little, since one spot that stands out is an edit.
    """
    allowed = tolerance.levels + tolerance.share * np.minimum(_contrast(a), _contrast(b))
    shares = (np.abs(a - b) / allowed).ravel()
    usual = float(np.quantile(shares[:: len(shares) // _MOST_SAMPLED + 1], 0.99))
    return float(shares.max()) / min(1, _ROUNDING + _WORST_OVER_USUAL * usual)


def _share_detail(a: Array, b: Array) -> bool:
    """Return whether both have detail, and the same. Two dark frames have only their own noise."""
    left, right = (
        (p[1:-1, 1:-1] - (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) / 4).ravel()
        for p in (a, b)
    )
    sizes = [float(np.sqrt(np.mean(np.square(side), dtype=np.float64))) for side in (left, right)]
    product = float(np.mean(left * right, dtype=np.float64))
    return min(sizes) >= _LEAST_DETAIL and product >= _LEAST_CORRELATION * sizes[0] * sizes[1]


def differences(a: Array, b: Array, context: nk.Context) -> tuple[list[float], bool]:
    """Return how far two pictures of one size exceed each tolerance, and if they share detail."""
    fine, coarse = _IN_BRIGHTNESS
    colours = [_shrunk(p, fine.shrink, context) for p in (a, b)]
    colours = [in_colour(picture).astype(np.float32) for picture in colours]
    greys = [np.einsum("ijk,k->ij", picture, _LUMA) for picture in colours]
    context.check()
    rest = coarse.shrink // fine.shrink
    rough_colours = [_shrunk(picture, rest, context) for picture in colours]
    rough_greys = [_shrunk(picture, rest, context) for picture in greys]
    excesses = [
        _excess(greys[0], greys[1], fine),
        _excess(rough_greys[0], rough_greys[1], coarse),
        _excess(rough_colours[0], rough_colours[1], _IN_COLOUR),
    ]
    return excesses, _share_detail(greys[0], greys[1])


def _on_black(path: Path) -> tuple[Path | Array, bool]:
    """Return a photo laid on black, or its path if it is opaque; and whether it has over 8 bits."""
    with open_photo(path) as photo:
        if photo.format in ("JPEG", "MPO"):
            return path, False
    pixels = as_image(path)
    is_deep, pixels = pixels.itemsize > 1, to_bytes(pixels)
    if pixels.shape[2:] not in ((2,), (4,)) or pixels[..., -1].min() == 255:
        return path, is_deep
    return (pixels[..., :-1] * pixels[..., -1:].astype(np.uint16) // 255).astype(np.uint8), is_deep


def _compare(
    original: Path | Array, other: Path | Array, most: int, context: nk.Context
) -> tuple[list[float], bool]:
    small = read_reduced(other, most, context).pixels
    # A decoder's own reduction aliases, so it must leave room for a proper one.
    large = resize(read_reduced(original, 2 * most, context).pixels, small.shape, context)
    return differences(large, small, context)


def is_copy(original: Path, other: Path, size: tuple[int, int], context: nk.Context) -> bool:
    """Return whether ``other``, of ``size``, shows nothing but what ``original`` does."""
    (times, has_pages), (other_times, other_has_pages) = _header(original), _header(other)
    if has_pages or other_has_pages or min(size) < _SHORTEST_SIDE:
        return False
    if any(a and b and a != b for a, b in zip(times, other_times)):
        return False
    most = min(max(size), _LONGEST_SIDE)
    excesses, share_detail = _compare(original, other, most, context)
    if not share_detail or max(excesses) > 1:
        return False
    # That was in bytes and on white, which hides further bits, and what is white or transparent.
    (large, is_deep), (small, other_is_deep) = _on_black(original), _on_black(other)
    if other_is_deep and not is_deep:
        return False
    is_opaque = large is original and small is other
    return is_opaque or max(_compare(large, small, most, context)[0]) <= 1
