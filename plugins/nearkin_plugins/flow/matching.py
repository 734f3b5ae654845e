"""Whole-pixel matches in both directions, from coarse to fine."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array

_PATCH_SIZE = 5
# Small levels search everywhere, which finds small objects that move far. On larger ones that
# would confuse the repeats of a texture, so they search near their start.
_MOST_GLOBAL_PIXELS = 10_000
_GLOBAL_SEARCH = {"method": "kdpatch", "rounds": 2}
_LOCAL_SEARCH = {"method": "patchmatch", "rounds": 3, "radius": 4}
_LAST_SEARCH = {"method": "patchmatch", "rounds": 2, "radius": 1}
_FAINT_GRADIENT = 5.0
_GRADIENT_WEIGHT = 60.0
_COLOUR_WEIGHT = 0.4


def _features(frame: Array) -> Array:
    """Return four bytes a pixel, mostly the gradient's direction, which light hardly changes."""
    channels = frame.shape[2]
    grey = np.pad(sum(frame[..., c] for c in range(channels)) / channels, 1, "edge")
    dx, dy = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    gain = _GRADIENT_WEIGHT / np.sqrt(dx * dx + dy * dy + _FAINT_GRADIENT**2)
    colours = (frame[..., channel] * _COLOUR_WEIGHT for channel in (0, -1))
    planes = dx * gain + 128, dy * gain + 128, *colours
    return np.stack(planes, axis=2, dtype=np.uint8, casting="unsafe")


def doubled(array: Array, shape: tuple[int, ...]) -> Array:
    """Return a level's pixels, repeated to the size of the level below."""
    return array.repeat(2, axis=1).repeat(2, axis=0)[: shape[0], : shape[1]]


def match(sources: list[Array], targets: list[Array], context: nk.Context) -> nk.Field:
    """Return the matches at the first level of two pyramids, valid where both directions agree."""

    def search(job: tuple[int, Array, Array, nk.Field | None]) -> nk.Field:
        level, a, b, coarse = job
        method = _LOCAL_SEARCH if level else _LAST_SEARCH
        if coarse is None or (level and a[..., 0].size <= _MOST_GLOBAL_PIXELS):
            method = _GLOBAL_SEARCH
        # Starting from no motion leaves blank areas, where all matches tie, at rest.
        start = np.zeros((*a.shape[:2], 2), np.int32) if coarse is None else 2 * coarse.offsets
        start = doubled(start, a.shape)
        return nk.match_patches(
            a, b, patch_size=_PATCH_SIZE, start=start, method=method, context=context
        )

    forward = backward = None
    for level in reversed(range(len(sources))):
        a, b = context.map(_features, (sources[level], targets[level]))
        forward, backward = context.map(search, [(level, a, b, forward), (level, b, a, backward)])
    assert forward is not None and backward is not None
    return forward.cross_check(backward)
