"""``nearkin.nl_means`` and ``nearkin.estimate_noise``."""

import math
from typing import Any

import numpy as np

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.io.images import ImageLike, as_image, to_dtype, white_level, without_alpha
from nearkin.kinds.filters import FilterChoice
from nearkin.options import convert
from nearkin_plugins.nl_means import features, noise, windowed

LARGEST_PATCH = 31
LARGEST_SEARCH = 255


def _working(colours: Array) -> tuple[Array, float, float]:
    """Return (H, W, C) bytes, or floats from 0 to 255, with the offset and unit that undo that."""
    colours = colours.reshape(*colours.shape[:2], -1)
    if colours.dtype == np.uint8:
        return np.ascontiguousarray(colours), 0.0, 1.0
    low = float(colours.min())
    unit = float(colours.max()) / 255 - low / 255 or 1.0
    scaled = np.divide(colours, unit, dtype=np.result_type(colours, np.float32))
    scaled -= low / unit
    return scaled.astype(np.float32, copy=False), low, unit


def _odd(value: int, name: str, largest: int) -> int:
    size: int = convert(value, int, name)
    if size % 2 == 0 or not 1 <= size <= largest:
        raise nk.InputError(f"{name} is {size}; wanted an odd number from 1 to {largest}")
    return size


def _positive(value: float, name: str) -> float:
    number: float = convert(value, float, name)
    if not 0 < number < math.inf:
        raise nk.InputError(f"{name} is {number}; wanted more than 0")
    return number


def estimate_noise(image: ImageLike) -> float:
    """Return the standard deviation of an image's white noise, in its own units.

    Examples
    --------
    >>> round(estimate_noise(np.random.default_rng(0).normal(100, 5, (200, 200))))
    5
    """
    colours = without_alpha(as_image(image))
    if not colours.size:
        return 0.0
    pixels, _, unit = _working(colours)
    return noise.measure(pixels, 255).sigma * unit


def nl_means(
    image: ImageLike,
    sigma: float | None = None,
    *,
    strength: float = 1.0,
    patch_size: int = 5,
    search_size: int = 11,
    components: int = 6,
    method: FilterChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> Array:
    """Remove noise: each pixel becomes a mean of those whose patches are like its own.

    Parameters
    ----------
    image
        A path, a Pillow image, or an (H, W) or (H, W, C) array. Alpha is kept as it is.
    sigma
        The noise's standard deviation, in the image's own units. By default it is estimated.
    strength
        Over 1 smooths more, and under 1 keeps more detail.
    patch_size, search_size
        The side of a patch, and of the window in which patches are compared; both odd.
    method, components
        ``"auto"`` compares whole patches, window by window. Any filter's name runs that filter
        over each pixel's position and this many principal components of its patch.

    Returns
    -------
    Array
        In the image's shape and dtype.

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(nl_means(noisy).std() < 3)
    True
    """
    context = nk.Context.of(context, seed, threads, progress)
    original = as_image(image)
    sigma = None if sigma is None else _positive(sigma, "sigma")
    strength = min(max(_positive(strength, "strength"), 1e-3), 1e3)
    patch = _odd(patch_size, "patch_size", LARGEST_PATCH)
    search = _odd(search_size, "search_size", LARGEST_SEARCH)
    if convert(components, int, "components") < 1:
        raise nk.InputError(f"components is {components}; wanted 1 or more")
    name, keywords = dispatch.split("filters", method, options)
    is_windowed = name == "auto" and not keywords
    if not is_windowed:
        dispatch.candidates("filters", name, keywords)
    result = original.copy()
    colours = without_alpha(result)
    if not colours.size:
        return result

    pixels, low, unit = _working(colours)
    found = noise.measure(pixels, white_level(colours) / unit, sigma and min(sigma / unit, 1e6))
    if found.sigma < 1e-4:
        return result
    if is_windowed:
        clean = windowed.denoise(pixels, found, strength, patch, search, context)
    else:
        choice = {"method": name, **keywords}
        clean = features.denoise(
            pixels, found.sigma * strength, patch, search, components, choice, context
        )
    if colours.dtype != np.uint8:
        clean = clean.astype(np.result_type(colours, np.float32), copy=False)
        clean += low / unit
        clean *= unit
    colours[:] = to_dtype(clean, colours.dtype).reshape(colours.shape)
    return result
