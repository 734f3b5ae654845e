"""Measuring noise: the high frequencies of the blocks that have least in the low ones.

White noise is independent between frequencies, so choosing by the low ones biases nothing
(Ponomarenko et al. 2007).
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array

_BLOCK = 8
_MOST_VALUES = 1 << 18
_FLATTEST = 0.05
_FEWEST_BLOCKS = 12


class Noise(NamedTuple):
    """The noise of an image, in its own units.

    ``independent_channels`` is by how much the mean of the channels has less variance than one of
    them: their number if each has its own noise, and 1 if they share it.
    """

    sigma: float
    independent_channels: float
    white: float


def sample_blocks(pixels: Array, size: int, most_values: int) -> Array:
    """Return evenly spread blocks of (H, W, C) pixels, as (count, C, height, width)."""
    shape = min(size, pixels.shape[0]), min(size, pixels.shape[1])
    blocks = np.lib.stride_tricks.sliding_window_view(pixels, shape, (0, 1))
    step = max(1, int(np.ceil(np.sqrt(blocks.size / most_values))))
    sample: Array = blocks[::step, ::step].reshape(-1, *blocks.shape[2:])
    return sample


def _cosines(size: int) -> Array:
    basis: Array = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    return basis.astype(np.float32)


def measure(pixels: Array, white: float, sigma: float | None = None) -> Noise:
    """Return the noise of non-empty (H, W, C) pixels, taking its sigma as given if it is."""
    blocks = sample_blocks(pixels, _BLOCK, _MOST_VALUES)
    count, channels, height, width = blocks.shape
    # Clipping hides noise, and so do blank borders.
    rows = blocks.reshape(count, -1)
    clipped = np.count_nonzero((rows == rows.min()) | (rows == rows.max()), axis=1)
    blank = (blocks == blocks[:, :, :1, :1]).reshape(count, -1).all(axis=1)
    frequency = np.add.outer(np.arange(height) / height, np.arange(width) / width).ravel()
    high = frequency >= 0.5 * frequency.max() + 1e-9
    if blank.mean() > 0.9 or not high.any():
        return Noise(sigma or 0.0, 1.0, white)
    blocks = blocks[~blank & (clipped <= np.quantile(clipped[~blank], 0.25) + 1)].astype(np.float32)

    # One large product would wake BLAS's threads, which then spin while ours need the cores.
    spectra = (_cosines(height) @ blocks @ _cosines(width).T).reshape(len(blocks), channels, -1)
    low = (~high & (frequency > 0)).astype(np.float32)
    texture = np.einsum("bcf,bcf,f->b", spectra, spectra, low)
    flattest = np.argsort(texture)[: max(_FEWEST_BLOCKS, int(_FLATTEST * len(blocks)))]
    noise = spectra[flattest][:, :, high].astype(np.float64)
    variance, shared = np.square(noise).mean(), np.square(noise.mean(axis=1)).mean()
    independent = float(np.clip(variance / max(shared, 1e-300), 1, channels))
    return Noise(float(np.sqrt(variance)) if sigma is None else sigma, independent, white)
