"""Non-local means as a Gaussian filter over the principal components of patches (Tasdizen 2009)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels.projection import fit_projection
from nearkin_plugins.nl_means.noise import sample_blocks

_SAMPLE_VALUES = 1 << 20
_VALUES_AT_ONCE = 1 << 21
_TOLERANCE = 3.0  # the filter's sigma along a component, in sigmas of the noise


def patch_components(pixels: Array, patch: int, count: int, context: nk.Context) -> Array:
    """Return the first principal components of the patch around each pixel, as (H, W, count)."""
    height, width, channels = pixels.shape
    padded = np.pad(pixels, [(patch // 2,) * 2] * 2 + [(0, 0)], "reflect")
    size = patch**2 * channels
    sample = sample_blocks(padded, patch, _SAMPLE_VALUES).transpose(0, 2, 3, 1)
    projection = fit_projection(sample.reshape(-1, size), count, context=context)
    require_memory(4 * height * width * projection.matrix.shape[1], "the patches' components")
    components = np.empty((height, width, projection.matrix.shape[1]), np.float32)
    rows = padded.reshape(len(padded), -1)
    patches = sliding_window_view(rows, (patch, patch * channels))[:, ::channels]

    def project(start: int, stop: int) -> None:
        band = np.ascontiguousarray(patches[start:stop]).reshape(-1, size)
        components[start:stop] = projection.of_checked(band).reshape(stop - start, width, -1)

    context.map_chunks(project, height, max(1, _VALUES_AT_ONCE // (width * size)))
    return components


def denoise(
    pixels: Array,
    sigma: float,
    patch: int,
    search: int,
    count: int,
    method: nk.Choice,
    context: nk.Context,
) -> Array:
    """Return the denoised (H, W, C) pixels, as float32."""
    components = patch_components(pixels, patch, count, context)
    positions = nk.Positions.grid(pixels.shape[:2], search / 4, components, _TOLERANCE * sigma)
    return nk.gaussian_filter(pixels, positions, method=method, context=context)
