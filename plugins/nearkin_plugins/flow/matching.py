"""Whole-pixel matches in both directions, from coarse to fine."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array

_PATCH_SIZE = 5
# Fine levels search near their start, which keeps the field coherent. The rest search everywhere,
# so that a small object which the coarsest level misses can still be found.
_FINE_SEARCHES = [{"rounds": 2, "radius": 1}, {"rounds": 3, "radius": 4}]
_COARSE_SEARCH = {"rounds": 4}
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
        is_fine = coarse is not None and level < len(_FINE_SEARCHES)
        return nk.match_patches(
            a,
            b,
            patch_size=_PATCH_SIZE,
            start=None if coarse is None else doubled(2 * coarse.offsets, a.shape),
            method={
                "method": "patchmatch",
                **(_FINE_SEARCHES[level] if is_fine else _COARSE_SEARCH),
            },
            context=context,
        )

    forward = backward = None
    for level in reversed(range(len(sources))):
        a, b = context.map(_features, (sources[level], targets[level]))
        forward, backward = context.map(search, [(level, a, b, forward), (level, b, a, backward)])
    assert forward is not None and backward is not None
    return forward.cross_check(backward)
