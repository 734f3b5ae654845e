"""Changing a photo's shape by bidirectional similarity (Simakov et al., CVPR 2008).

Every patch of the result should be in the photo, and every patch of the photo in the result. A
small copy is squeezed a little at a time, most where it is plain, and the loop undoes each squeeze
by dropping what repeats. The matches are then refined at ever finer scales.
"""

import math
from typing import Any

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io.images import as_image, as_mask
from nearkin.kinds.fields import FieldSolverChoice
from nearkin.options import convert
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.synthesis import masks
from nearkin_plugins.synthesis.inpainting import filled_in
from nearkin_plugins.synthesis.layout import Layout, plan
from nearkin_plugins.synthesis.levels import Levels, guide_of, in_bands
from nearkin_plugins.synthesis.loop import Effort, Example, Loop, Move, carry, nearest, scaled
from nearkin_plugins.synthesis.seams import render
from nearkin_plugins.synthesis.warping import warp

MOST_STRETCH = 16
_COARSEST = 8_000  # pixels
_BOTH_WAYS = 100_000  # With more pixels the layout is settled, and one direction will do.
_SQUEEZE = 0.15  # The most that a side changes in one step. Each step lets upright lines drift.
_COMPLETENESS = 0.2  # The weight of all the photo's patches, against 1 for all the canvas's.


def _guides(guide: Array, goal: Layout, loop: Loop) -> list[tuple[float, Array]]:
    """Return the scales to work at, from the coarsest up to 1, each with its guide."""
    photo = Layout.even(guide.shape)
    pixels = max(math.prod(photo.shape), math.prod(goal.shape))
    patches = min(*photo.shape, *goal.shape) / loop.patch_size
    scale, guides = 1.0, [(1.0, guide)]
    while pixels * scale**2 > _COARSEST and patches * scale >= 3:
        scale *= 0.5 if pixels * scale**2 > 4 * _BOTH_WAYS else 0.7
        guides.append((scale, resize(guides[-1][1], photo.fitted(scale).shape, loop.context)))
    return guides[::-1]


def _pin(canvas: Array, image: Array, protect: Array, places: Move) -> Array:
    """Copy the protected pixels to their places in a canvas, and return which others there are."""
    rows, columns = (nearest(at).clip(0, size - 1) for at, size in zip(places, protect.shape))
    pinned = protect.take(rows, axis=0).take(columns, axis=1)
    if pinned.any():
        masks.paste(canvas, image.take(rows, axis=0).take(columns, axis=1), pinned)
    return ~pinned


def _squeezed(canvas: Array, origins: Move, context: nk.Context) -> Array:
    down, across = (at - np.arange(len(at)) for at in origins)
    return warp(canvas, np.stack(np.meshgrid(across, down), 2).astype(np.float32), 1, context)


def _carried(before: Example, guide: Array, move: Move, canvas: Array, loop: Loop) -> Example:
    """Return the example for a canvas that has moved, and perhaps for a finer guide."""
    assert before.forward is not None
    example, zoom = Example(guide), scaled(before.guide.shape, guide.shape)
    example.forward, example.weights = carry(
        before.forward, move, zoom, canvas.shape, loop.context, before.weights
    )
    pixels = math.prod(canvas.shape[:2]), math.prod(guide.shape[:2])
    if before.backward is not None and (guide is before.guide or max(pixels) < _BOTH_WAYS):
        example.backward, _ = carry(before.backward, zoom, move, guide.shape, loop.context)
        example.importance = _COMPLETENESS * pixels[0] / pixels[1]
    return example


def _synthesise(guide: Array, protect: Array, goal: Layout, loop: Loop) -> Example:
    """Return the photo as an example, with a match for each patch of the goal."""
    context, photo = loop.context, Layout.even(guide.shape)
    (scale, canvas), *finer = _guides(guide, goal, loop)
    change = max(abs(math.log(new / old)) for new, old in zip(goal.shape, photo.shape))
    steps = math.ceil(change / _SQUEEZE)
    stages = [(scale, canvas, step / steps) for step in range(1, steps + 1)]
    stages += [(*level, 1) for level in finer]
    layout = photo.fitted(scale)
    still = np.zeros((*layout.shape, 2), np.int32)
    example = Example(canvas, forward=still, backward=still)
    with context.task("Retargeting", len(stages)) as task:
        for number, (scale, image, share) in enumerate(stages):
            earlier, layout = layout, photo.towards(goal, share).fitted(scale)
            if number < steps:
                canvas = _squeezed(canvas, layout.move_to(earlier), context)
            else:
                canvas = resize(canvas, layout.shape, context)
            example = _carried(example, image, earlier.move_to(layout), canvas, loop)
            if number >= steps:
                loop.vote(canvas, None, [example.ballot(image)])
            unknown = None
            if protect.any():
                kept = resize(masks.as_bytes(protect), image.shape, context) > 127
                unknown = _pin(canvas, image, kept, layout.move_to(photo.fitted(scale)))
            effort = Effort(1, 2) if example.importance is None else Effort(3, 8, redraw=True)
            loop.refine(canvas, [example], effort, unknown)
            task.advance()
    return example


def _checked_size(value: int | None, old: int, name: str, least: int) -> int:
    size: int = old if value is None else convert(value, int, name)
    if min(size, old) < least:
        raise nk.InputError(f"{name} goes from {old} to {size}; wanted a patch, {least}, or more")
    if not old / MOST_STRETCH <= size <= old * MOST_STRETCH:
        raise nk.TooLargeError(
            f"{name} goes from {old} to {size}; the limit is {MOST_STRETCH}-fold"
        )
    return size


def retarget(
    image: nk.ImageLike,
    *,
    width: int | None = None,
    height: int | None = None,
    protect: nk.ImageLike | None = None,
    remove: nk.ImageLike | None = None,
    patch_size: int = 7,
    method: FieldSolverChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> Array:
    """Return a photo at another size, made by dropping or repeating its plainest parts.

    Parameters
    ----------
    image
        A path, a Pillow image, or an (H, W) or (H, W, C) array. Its dtype and channels are kept.
    width, height
        The new size, smaller or larger. None keeps the old.
    protect
        A mask of what must appear unchanged. Its rows and columns must fit the new size.
    remove
        A mask of what must not appear. It wins where the two overlap.
    patch_size
        The side of a patch; odd.
    method
        The field solver, whose options may follow as keywords.

    Examples
    --------
    >>> retarget(np.zeros((40, 60, 3), np.uint8), width=45).shape
    (40, 45, 3)
    """
    context = nk.Context.of(context, seed, threads, progress)
    loop = Loop.of(method, options, patch_size, context)
    pixels = as_image(image)
    old = pixels.shape[:2]
    shape = (
        _checked_size(height, old[0], "height", loop.patch_size),
        _checked_size(width, old[1], "width", loop.patch_size),
    )
    require_memory(shape[0] * shape[1] * (40 + 32 * pixels[0, 0].size), "retargeting")
    kept = np.zeros(old, bool) if protect is None else as_mask(protect, old, "protect")
    unwanted = None if remove is None else as_mask(remove, old, "remove")
    if unwanted is not None:
        if unwanted.all():
            raise nk.InputError("remove covers the whole image; wanted some pixels to keep")
        pixels, kept = filled_in(pixels, unwanted, None, loop), kept & ~unwanted
    if shape == old:
        return pixels.copy()
    with context.pool():
        levels = Levels.of(pixels)
        values = levels.encode(pixels, context)
        guide = guide_of(values, None, context)
        goal = plan(guide, kept, unwanted, shape)
        places = goal.move_to(Layout.even(old))
        ballot = _synthesise(guide, kept, goal, loop).ballot(values)
        canvas = np.zeros((*shape, values.shape[2]), values.dtype)
        unknown = _pin(canvas, values, kept, places)
        drawn = render([ballot], canvas, unknown, context)
        result = np.empty(canvas.shape, pixels.dtype)
        in_bands(lambda a, b: np.copyto(result[a:b], levels.decode(drawn[a:b])), result, context)
    _pin(result, np.atleast_3d(pixels), kept, places)
    return result.reshape(*shape, *pixels.shape[2:])
