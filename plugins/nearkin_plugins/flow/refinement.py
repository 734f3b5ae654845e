"""Refining a flow to a fraction of a pixel, tile by tile."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty
from nearkin_plugins.flow import _kernels

_TILE = 128, 176
_MARGIN = 8
_SMOOTHNESS = 2.0
_ROUNDS = 5
_SWEEPS = 6


class Weights(NamedTuple):
    """The terms of the energy, for frames from 0 to 255.

    Attributes
    ----------
    smoothness, sharpness
        The cost of a step in the flow, and how quickly it falls with a step in the first frame.
    floor
        Gradients below this count for less, being mostly noise.
    brightness
        The weight of a constant value, against that of a constant gradient.
    """

    smoothness: float
    sharpness: float = 0.05
    floor: float = 1.0
    brightness: float = 0.1


def _even_cut(size: int, most: int) -> int:
    return math.ceil(size / math.ceil(size / most))


def refine(
    source: Array, target: Array, flow: Array, smoothness: float, warps: int, context: nk.Context
) -> Array:
    """Return a better float32 flow (H, W, 2), between float32 frames of up to three channels."""
    height, width = source.shape[:2]
    weights = Weights(_SMOOTHNESS * smoothness)
    # The extra row is for the last pixel, from which four floats are read.
    padded = np.pad(target, ((2, 3), (2, 2), (0, 0)), "edge")
    rows, columns = map(_even_cut, (height, width), _TILE)
    columns += -(columns + 2 * _MARGIN) % 16
    shape = _kernels.PLANES, rows + 2 * (_MARGIN + _kernels.SPARE), columns + 2 * _MARGIN

    def run(given: Array, out: Array, corner: tuple[int, int]) -> None:
        top, left = corner
        planes = aligned_empty(shape, np.float32)
        planes.fill(0)
        box = top, left, min(rows, height - top), min(columns, width - left)
        outer = top - _MARGIN, left - _MARGIN
        _kernels.refine(source, padded, given, outer, box, weights, _ROUNDS, _SWEEPS, planes, out)

    corners = list(itertools.product(range(0, height, rows), range(0, width, columns)))
    for _ in range(warps):
        given, flow = flow, np.empty_like(flow)
        context.map(functools.partial(run, given, flow), corners)
    return flow
