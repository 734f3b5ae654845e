"""``nearkin.bilateral``."""

import os
from typing import Any

import numpy as np
from PIL import Image

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array, as_array, require_memory
from nearkin.io.images import ImageLike, as_image, white_level
from nearkin.kinds.filters import FilterChoice
from nearkin.kinds.positions import Positions, Sigma
from nearkin.options import convert
from nearkin_plugins.bilateral.parts import Parts
from nearkin_plugins.kernels.pyramid import resize

_SIGMA_SPACE = 3.0
_SIGMAS_IN_WHITE = 8


def _with_channels(image: ImageLike, name: str, axes: int) -> tuple[Array, tuple[int, ...]]:
    """Return the pixels with a last axis of channels, and the shape that their channels had."""
    pixels = as_image(image, name) if axes == 2 else as_array(image, name)  # type: ignore[arg-type]
    if pixels.ndim not in (axes, axes + 1) or pixels.shape[axes:] == (0,):
        raise nk.InputError(f"{name} has shape {pixels.shape}; wanted (D, H, W) or (D, H, W, C)")
    return (pixels if pixels.ndim > axes else pixels[..., None]), pixels.shape[axes:]


def _is_opaque(pixels: Array) -> bool:
    """Return whether a fourth channel is constant, and so neither changes nor guides."""
    return pixels.shape[-1] == 4 and pixels.size > 0 and np.ptp(pixels[..., 3] * 1) == 0


def bilateral(
    image: ImageLike,
    sigma_space: Sigma | None = None,
    sigma_color: Sigma | None = None,
    *,
    guide: ImageLike | None = None,
    volume: bool = False,
    method: FilterChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> Array:
    """Smooth an image with weights that fall with distance and with difference in colour.

    Parameters
    ----------
    image
        A path, a Pillow image, (H, W) or (H, W, C), or a volume (D, H, W, C).
    sigma_space
        In the guide's pixels: one number, or one for each axis. By default 3, or when
        upsampling, half the size of one of the image's pixels.
    sigma_color
        In the guide's own units: one number, or one for each channel. By default white / 8.
    guide
        Whose colours set the weights, if not the image's. If it is larger than the image, the image
        is upsampled to its size.
    volume
        Read three axes as (D, H, W), not as (H, W, C).

    Returns
    -------
    Array
        The size of the guide, with the image's channels and dtype.

    Examples
    --------
    >>> bilateral(np.array([[10, 12, 200, 202]], np.uint8), 8, 10).tolist()
    [[11, 11, 201, 201]]
    """
    context = nk.Context.of(context, seed, threads, progress)
    if not isinstance(image, str | os.PathLike | Image.Image):
        image = as_array(image, "image")
    axes = 3 if convert(volume, bool, "volume") or getattr(image, "ndim", 0) == 4 else 2
    values, channels = _with_channels(image, "image", axes)
    colours = values if guide is None else _with_channels(guide, "guide", axes)[0]
    size, shape = values.shape[:-1], colours.shape[:-1]
    if size != shape and (axes == 3 or not values.size or np.greater(size, shape).any()):
        wanted = "that, or larger to upsample" if axes == 2 else "the same"
        raise nk.InputError(f"image is {size} and guide is {shape}; wanted the guide {wanted}")
    require_memory(colours[..., 0].size * values.shape[-1] * values.itemsize, "the result")
    out = np.empty((*shape, values.shape[-1]), values.dtype)
    result = out.reshape(shape + channels)

    if np.ndim(sigma_color) == 0 and _is_opaque(colours):  # type: ignore[arg-type]
        colours = colours[..., :3]
        if guide is None:
            out[..., 3] = values[..., 3]
            values, out = colours, out[..., :3]
    if sigma_space is None:
        sigma_space = _SIGMA_SPACE if size == shape else (np.divide(shape, size) / 2).tolist()
    if sigma_color is None:
        sigma_color = white_level(colours) / _SIGMAS_IN_WHITE
    # A grid of no points checks the sigmas, and converts them.
    units = Positions.grid((0,) * axes, sigma_space, colours[(slice(0),) * axes], sigma_color)
    name, keywords = dispatch.split("filters", method, options)
    samples = colours if size == shape else resize(colours, size, context)
    if out.size:
        Parts(values, samples, colours, units, {"method": name, **keywords}, out, context).run()
    return result
