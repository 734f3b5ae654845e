"""Non-local means over a search window."""

import itertools

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin_plugins.nl_means import _kernels
from nearkin_plugins.nl_means.noise import Noise

_TILE = 64, 200
_WORK_AT_ONCE = 1 << 28
_RIM = 3


def _tolerance(noise: Noise) -> float:
    """Return the distance between patches, in sigmas, over which a weight falls by 1/e.

    The rule was fitted on photos. Where the channels' noise is independent, detail that the mean
    removes can be told from noise and put back, so it pays to smooth harder.
    """
    level = max(noise.sigma / noise.white * 255, 1)
    grey, colour = 0.9 * (20 / level) ** 0.3, min(max(25 / level, 0.65), 2)
    return float(np.interp(noise.independent_channels, (1, 2.5), (grey, colour)))


def denoise(
    pixels: Array, noise: Noise, strength: float, patch: int, search: int, context: nk.Context
) -> Array:
    """Return the denoised (H, W, C) pixels, which are uint8 or float32."""
    height, width, channels = pixels.shape
    margin = search // 2 + patch // 2 + 1 + _RIM
    require_memory(4 * (height + 2 * margin) * (width + 2 * margin) * channels, "the padded image")
    padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "reflect")
    out = np.empty_like(pixels)

    columns = -(-width // -(-width // _TILE[1]))
    stride = columns + 2 * margin
    stride += -stride % 16
    rows = int(np.clip(_WORK_AT_ONCE // (stride * search**2 * (channels + patch)), 1, _TILE[0]))
    # One of each pair of opposite offsets.
    dy, dx = np.divmod(np.arange(search**2 // 2 + 1, search**2), search)
    dy, dx = dy - search // 2, dx - search // 2
    ceilings = -0.5 * (dy**2 + dx**2) / (search / 4) ** 2
    values = patch**2 * channels
    weighting = (
        dy * stride + dx,
        ceilings.astype(np.float32),
        2 * values * noise.sigma**2,
        1 / (values * (_tolerance(noise) * strength * noise.sigma) ** 2),
        (strength * noise.sigma) ** 2 / noise.independent_channels,
    )

    def run(corner: tuple[int, int]) -> None:
        top, left = corner
        box = top, left, min(rows, height - top), min(columns, width - left)
        planes = aligned_empty((2 * channels + 3, rows + 2 * margin + 2, stride), np.float32)
        planes.fill(0)
        _kernels.denoise(padded, box, margin, patch // 2, weighting, planes, out)

    corners = itertools.product(range(0, height, rows), range(0, width, columns))
    context.map(run, list(corners), "Denoising")
    return out
