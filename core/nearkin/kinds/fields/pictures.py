"""Pictures of dense fields."""

import numpy as np
from PIL import Image

from nearkin.arrays import Array

# From far to near: dark blue, teal, green, yellow, pale yellow.
_DEPTH_COLOURS = np.array(
    [[35, 25, 95], [30, 110, 150], [60, 180, 110], [240, 205, 50], [255, 250, 215]]
)


def colour_wheel(offsets: Array, known: Array, longest: float | None) -> Image.Image:
    """Return (H, W, 2) offsets with direction as hue and length as saturation; unknown is black."""
    dx, dy = offsets[..., 0].astype(np.float32), offsets[..., 1].astype(np.float32)
    length = np.hypot(dx, dy)
    if longest is None:
        longest = float(np.percentile(length[known], 99)) if known.any() else 0.0
    hue = np.rint(np.arctan2(dy, dx) * np.float32(255 / (2 * np.pi))) % 255
    saturation = np.minimum(length / (longest or 1.0), 1) * 255
    bands = [Image.fromarray(band.astype(np.uint8)) for band in (hue, saturation, known * 255)]
    return Image.merge("HSV", bands).convert("RGB")


def disparity_picture(disparity: Array, known: Array, largest: float | None) -> Image.Image:
    """Return (H, W) disparities from dark blue (far) to yellow (near); unknown is black."""
    low, high = np.percentile(disparity[known], (0.5, 99.5)) if known.any() else (0.0, 0.0)
    if largest is not None:
        low, high = 0.0, largest
    shades = np.clip((disparity - low) * (255 / ((high - low) or 1.0)), 0, 255).astype(np.uint8)
    stops = np.linspace(0, 255, len(_DEPTH_COLOURS))
    palette = np.stack([np.interp(np.arange(256), stops, band) for band in _DEPTH_COLOURS.T], 1)
    return Image.fromarray(palette.astype(np.uint8)[shades] * known[..., None])
