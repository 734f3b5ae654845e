"""Spreading trusted matches over a frame, along its edges."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.pyramid import resize

_SIGMA_SPACE = 3.0
_SIGMA_COLOR = 12.0
_FILTER = {"method": "window", "radius": 2.2}  # Refinement follows, so this is close enough.
_COARSER_WEIGHT = 0.02  # A pixel with a smaller share of matches around it listens further.


def _spread(weighted: Array, frames: list[Array], context: nk.Context) -> Array:
    """Return the local means of a flow, given as (u * weight, v * weight, weight)."""
    positions = nk.Positions.grid(weighted.shape[:2], _SIGMA_SPACE, frames[0], _SIGMA_COLOR)
    near = nk.gaussian_filter(weighted, positions, method=_FILTER, context=context)
    if len(frames) > 1:
        coarser = _spread(resize(weighted, frames[1].shape, context), frames[1:], context)
        wider = resize(coarser, weighted.shape, context)
    else:
        totals = weighted.sum(axis=(0, 1))
        wider = totals[:2] / max(totals[2], np.float32(1e-9))
    total = near[..., 2] + _COARSER_WEIGHT
    return np.dstack([(near[..., c] + _COARSER_WEIGHT * wider[..., c]) / total for c in range(2)])


def fill(matches: nk.Field, frames: list[Array], context: nk.Context) -> Array:
    """Return a float32 flow for every pixel, given the first frame's pyramid."""
    planes = [matches.offsets[..., axis] * matches.valid for axis in range(2)]
    weighted = np.stack([*planes, matches.valid], axis=2, dtype=np.float32)
    return _spread(weighted, frames, context)
