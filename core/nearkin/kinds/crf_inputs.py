"""From what a network or a painter gives to the unary costs of a dense CRF."""

import math
import os

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.errors import InputError
from nearkin.io.images import ImageLike, as_image, white_level
from nearkin.kinds.mrf.costs import as_costs
from nearkin.options import convert

LEAST_PROBABILITY = 1e-5
MOST_COLOURS = 256

Size = tuple[int, ...]


def _given(value: ImageLike | ArrayLike, name: str) -> Array:
    if isinstance(value, str | os.PathLike | Image.Image):
        return as_image(value, name)
    return as_numbers(value, name)


def _label_axis(shape: Size, size: Size, name: str) -> int:
    """Return the end of a 3-D shape that holds the labels, where the sizes leave no doubt."""
    if shape[:2] == size or shape[1:] == size:
        return 2 if shape[:2] == size else 0
    aspects = 1, size[0] / max(size[1], 1)
    likely = [
        axis
        for axis, (height, width) in ((0, shape[1:]), (2, shape[:2]))
        if any(abs(height - aspect * width) <= 1 + height / 20 for aspect in aspects)
    ]
    if len(likely) != 1:
        raise InputError(
            f"{name} has shape {shape} for an image of {size}; say which axis holds the labels, "
            "with label_axis=0 or label_axis=-1"
        )
    return likely[0]


def _labels_last(value: ImageLike | ArrayLike, name: str, size: Size, axis: int | None) -> Array:
    """Return (h, w, L) scores; a single map has L = 1."""
    array = _given(value, name)
    axis = convert(axis, int | None, "label_axis")
    if axis is not None and not -array.ndim <= axis < array.ndim:
        raise InputError(f"label_axis is {axis}, and {name} has shape {array.shape}")
    if axis is not None and array.ndim > 2:
        array, axis = np.moveaxis(array, axis, -1), -1
    if array.ndim == 4 and len(array) == 1:  # a batch of one
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and axis is None:
        array = np.moveaxis(array, _label_axis(array.shape, size, name), -1)
    if array.ndim != 3 or not array.shape[2]:
        raise InputError(f"{name} has shape {array.shape}; wanted (H, W, L), (L, H, W) or (H, W)")
    _check_size(array.shape[:2], size, name)
    return array


def _check_size(found: Size, size: Size, name: str) -> None:
    if found != size and (found == size[::-1] or 0 in found + size):
        raise InputError(f"{name} is {found} pixels and the image is {size}; wanted (H, W) order")


def _resized(maps: Array, size: Size) -> Array:
    if maps.shape[:2] == size:
        return maps
    require_memory(8 * math.prod(size) * maps.shape[2], "the unary costs")
    planes = np.empty((maps.shape[2], *size), np.float32)
    for label, plane in enumerate(planes):
        small = Image.fromarray(np.clip(maps[..., label], -1e30, 1e30).astype(np.float32))
        plane[:] = small.resize((size[1], size[0]), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(np.moveaxis(planes, 0, -1))


def _float_type(array: Array) -> type:
    return np.float32 if np.can_cast(array.dtype, np.float32) else np.float64


def _two_classes(costs: Array) -> Array:
    """Turn a single map, the cost of label 1 over label 0, into two."""
    if costs.shape[2] > 1:
        return costs
    return np.concatenate([np.maximum(-costs, 0), np.maximum(costs, 0)], axis=2)


def from_costs(value: ImageLike | ArrayLike, size: Size, axis: int | None) -> Array:
    """Return (H, W, L) costs from costs."""
    costs = _labels_last(value, "unary", size, axis)
    return _two_classes(_resized(as_costs(costs, "unary", _float_type(costs)), size))


def from_logits(value: ImageLike | ArrayLike, size: Size, axis: int | None) -> Array:
    """Return (H, W, L) costs from logits; minus infinity rules a label out."""
    logits = _labels_last(value, "logits", size, axis)
    logits = as_array(logits, "logits", _float_type(logits), infinite=True)
    if logits.shape[2] > 1 and logits.max(initial=0) == np.inf:
        raise InputError("logits has inf; wanted numbers, or -inf to rule a label out")
    return _two_classes(-_resized(logits, size))


def from_probabilities(value: ImageLike | ArrayLike, size: Size, axis: int | None) -> Array:
    """Return (H, W, L) costs from probabilities, which as integers run up to white."""
    given = _labels_last(value, "probabilities", size, axis)
    shares = as_array(given, "probabilities", np.float32)
    if given.dtype.kind != "f" and shares.max(initial=0) > 1:
        shares = shares / np.float32(white_level(given))
    low, high = shares.min(initial=0), shares.max(initial=0)
    if low < -1e-3 or high > 1.001:
        raise InputError(
            f"probabilities has {low if low < -1e-3 else high:g}; wanted 0 to 1, or else logits="
        )
    shares = _resized(shares, size)
    if shares.shape[2] == 1:
        shares = np.concatenate([1 - shares, shares], axis=2)
    costs: Array = np.maximum(shares, np.float32(LEAST_PROBABILITY))
    np.negative(np.log(costs, out=costs), out=costs)
    return costs


def read_labels(value: ImageLike | ArrayLike) -> tuple[Array, Array | None]:
    """Return (h, w) labels, negative where unknown, and each label's colour if they were painted.

    In a colour picture, each colour is a label, in rising order of (red, green, blue), and black or
    transparent is unknown. A picture with only one colour on black is a mask: labels 0 and 1.
    """
    array = _given(value, "labels")
    if array.ndim == 3 and array.shape[2] in (3, 4) and array.dtype == np.uint8:
        codes = array[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32)
        if array.shape[2] == 4:
            codes[array[..., 3] < 128] = 0
        colours = np.union1d(codes, np.zeros(1, np.int32))
        if len(colours) > MOST_COLOURS:
            raise InputError(
                f"labels has {len(colours):,} colours; wanted at most {MOST_COLOURS}, painted "
                "without smoothing and saved as PNG"
            )
        colours = colours[1:] if len(colours) > 2 else colours
        labels = np.searchsorted(colours, codes, "right").astype(np.int16) - 1
        return labels, (colours[:, None] >> np.array([16, 8, 0])).astype(np.uint8)
    if array.ndim == 3 and 1 in array.shape[::2]:
        array = array[0] if len(array) == 1 else array[..., 0]
    if array.dtype == np.uint8 and array.ndim == 2 and not ((array > 0) & (array < 255)).any():
        array = array > 0
    return as_array(array, "labels", np.int32, ("H", "W")), None


def from_labels(
    value: ImageLike | ArrayLike,
    size: Size,
    confidence: float,
    label_count: int | None,
    unknown: int | None,
) -> Array:
    """Return (H, W, L) costs from rough labels, each of which is right with this probability."""
    confidence = convert(confidence, float, "confidence")
    if not 0 < confidence <= 1:
        raise InputError(f"confidence is {confidence}; wanted more than 0, and at most 1")
    if convert(unknown, int | None, "unknown") is not None:
        given = _given(value, "labels")
        if given.ndim != 2:
            raise InputError(f"labels has shape {given.shape}; with unknown=, wanted (H, W)")
        value = np.where(given == unknown, np.int32(-1), given)
    labels = read_labels(value)[0]
    _check_size(labels.shape, size, "labels")
    highest = int(labels.max(initial=1))
    count = highest + 1 if label_count is None else convert(label_count, int, "label_count")
    if count <= highest:
        raise InputError(f"label_count is {count}; wanted at least {highest + 1}")
    require_memory(4 * count * (count + math.prod(size)), f"the costs of {count:,} labels")
    if labels.shape != size:
        near = [(2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(labels.shape, size)]
        labels = labels[np.ix_(*near)]
    wrong = -math.log((1 - confidence) / (count - 1)) if confidence < 1 else math.inf
    table = np.full((count + 1, count), wrong, np.float32)
    np.fill_diagonal(table[1:], -math.log(confidence))
    table[0] = math.log(count)
    return table.take(labels + 1, axis=0, mode="clip")
