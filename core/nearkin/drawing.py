"""The picture of two images side by side, with lines between their matched points."""

import colorsys

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from nearkin.arrays import Array, as_array
from nearkin.errors import InputError
from nearkin.io.images import ImageLike, as_image, to_bytes, without_alpha

_WIDEST = 2000
_GAP = 8


def _panel(image: ImageLike, name: str) -> Image.Image:
    pixels = to_bytes(without_alpha(as_image(image, name)))
    if pixels.ndim == 3 and pixels.shape[2] > 3:
        raise InputError(f"{name} has shape {pixels.shape}; wanted grey or RGB")
    if not pixels.size:
        return Image.new("RGB", (1, 1))
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).convert("RGB")


def _spread(points: Array, most: int) -> Array:
    """Return up to ``most`` rows that lie far apart, so that lines cover every matched part."""
    if len(points) <= most:
        return np.arange(len(points))
    rows = []
    gaps = np.full(len(points), np.inf)
    for _ in range(most):
        rows.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.hypot(*(points - points[rows[-1]]).T))
    return np.array(rows, np.int64)


def draw_matches(
    image_a: ImageLike,
    image_b: ImageLike,
    points_a: ArrayLike,
    points_b: ArrayLike,
    lines: int = 60,
) -> Image.Image:
    """Draw two images side by side, with a dot on each matched point.

    Parameters
    ----------
    points_a, points_b
        (m, 2). The two ends of a match have one colour.
    lines
        How many matches to join with a line.
    """
    a = as_array(points_a, "points_a", np.float64, ("m", 2))
    b = as_array(points_b, "points_b", np.float64, a.shape)
    panels = [_panel(image_a, "image_a"), _panel(image_b, "image_b")]
    scale = min(1.0, _WIDEST / max(sum(p.width for p in panels), *(p.height for p in panels)))
    if scale < 1:
        sizes = [(max(1, round(p.width * scale)), max(1, round(p.height * scale))) for p in panels]
        panels = [p.resize(size, reducing_gap=2) for p, size in zip(panels, sizes)]
    offset = panels[0].width + _GAP
    picture = Image.new("RGB", (offset + panels[1].width, max(p.height for p in panels)), "white")
    picture.paste(panels[0], (0, 0))
    picture.paste(panels[1], (offset, 0))
    ends = (np.hstack([a, b]).clip(-1e6, 1e6) + 0.5) * scale + (0, 0, offset, 0)
    hues = (ends[:, 1] / panels[0].height + 0.3 * ends[:, 0] / panels[0].width) % 1
    colours = [tuple(int(255 * c) for c in colorsys.hsv_to_rgb(hue, 0.85, 1)) for hue in hues]
    pen = ImageDraw.Draw(picture)
    for row in _spread(a, max(lines, 0)):
        pen.line(ends[row].tolist(), colours[row])
    for (xa, ya, xb, yb), colour in zip(ends.tolist(), colours):
        pen.circle((xa, ya), 2, colour)
        pen.circle((xb, yb), 2, colour)
    caption = f"{len(a)} matches" if len(a) else "no match"
    pen.text((8, 6), caption, "white", font_size=18, stroke_width=2, stroke_fill="black")
    return picture
