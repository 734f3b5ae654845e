"""The frames between two photos.

A smooth motion brings the photos together as far as it can. Blending them would still show what
does not line up twice, so each frame is then regenerated from the patches of both, as in Shechtman,
Rav-Acha, Irani and Seitz, "Regenerative morphing", CVPR 2010.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io.images import as_image, to_dtype, white_level
from nearkin.kinds.fields import FieldSolverChoice
from nearkin.kinds.fields.patches import comparable
from nearkin.options import convert
from nearkin_plugins.kernels.pyramid import pyramid, resize
from nearkin_plugins.synthesis.levels import Levels, guide_of, in_bands
from nearkin_plugins.synthesis.loop import Effort, Example, Loop
from nearkin_plugins.synthesis.voting import vote
from nearkin_plugins.synthesis.warping import warp

MOST_FRAMES = 10_000
_MOTION_PIXELS = 300_000  # A smooth motion gains little from more.
_UNSURE = 0.05  # The weight with which a pixel keeps its motion, whatever its match.
_TAPER = np.array([1, 3, 1], np.float32)


def _blurred(image: Array, width: int, context: nk.Context) -> Array:
    small = resize(image, tuple(-(-side // width) for side in image.shape[:2]), context)
    return resize(small, image.shape, context)


def _stretched(motion: Array, shape: tuple[int, ...], context: nk.Context) -> Array:
    factors = np.array([shape[1] / motion.shape[1], shape[0] / motion.shape[0]], np.float32)
    return resize(motion * factors, shape, context)


def _mixed(terms: Sequence[tuple[float, Array]], context: nk.Context, plus: float = 0) -> Array:
    """Return a weighted sum of images in their own dtype, rounded and clipped if that is bytes."""
    mixed = np.empty_like(terms[0][1])

    def mix(top: int, bottom: int) -> None:
        total = np.full(mixed[top:bottom].shape, plus, np.float32)
        for weight, image in terms:
            total += np.float32(weight) * image[top:bottom]
        mixed[top:bottom] = to_dtype(total, mixed.dtype)

    in_bands(mix, mixed, context)
    return mixed


def _improved(motion: Array, a: Array, b: Array, loop: Loop) -> Array:
    """Return a halfway motion plus what is left to match, smoothed from where that is surest."""
    context, size = loop.context, loop.patch_size
    a, b = warp(a, motion, -0.5, context), warp(b, motion, 0.5, context)
    field = loop.match(nk.PatchProblem(a, b, size, search_range=(2, 2)))
    assert field.costs is not None
    green = a[..., 1].astype(np.float32)
    contrast = _blurred(np.abs(green - _blurred(green, 3, context)), 3, context)
    sure = np.square(np.minimum(contrast / (field.costs / (2 * size) + 2), 2))
    total = _blurred(sure + _UNSURE, 6, context)
    # Photos that share nothing keep their borders in place, or those would smear inwards.
    freedom = min(3 * float(sure.mean()), 1) ** 4
    improved = np.empty_like(motion)
    for axis, count in enumerate(total.shape[::-1]):
        pulls = motion[..., axis] * (sure + _UNSURE) + field.offsets[..., axis].astype("f4") * sure
        room = np.minimum(np.arange(count), np.arange(count)[::-1]) + 0.2 * count * freedom
        room = room.astype(np.float32)[:, None] if axis else room.astype(np.float32)
        improved[..., axis] = (_blurred(pulls, 6, context) / total).clip(-room, room)
    return improved


def _halfway_motion(a: Array, b: Array, loop: Loop) -> Array:
    """Return float32 (h, w, 2): what is at p halfway comes from p - v / 2 and goes to p + v / 2."""
    context = loop.context
    motion = np.zeros((1, 1, 2), np.float32)
    pyramids = (pyramid(guide, None, 2 * loop.patch_size, 0.6, context)[::-1] for guide in (a, b))
    for pair in zip(*pyramids):
        if pair[0][..., 0].size > _MOTION_PIXELS or min(pair[0].shape[:2]) < loop.patch_size:
            break
        motion = _stretched(motion, pair[0].shape, context)
        # Without most of their local means, shapes match whatever their shade.
        a, b = (_mixed([(1, x), (-0.75, _blurred(x, 8, context))], context, 96) for x in pair)
        for _ in range(3):
            motion = _improved(motion, a, b, loop)
    return motion


def _regenerated(a: Array, b: Array, time: float, loop: Loop) -> Array:
    """Return the frame between two photos that are lined up, and have the same broad shading."""
    context = loop.context
    frame = _mixed([(1 - time, a), (time, b)], context)
    if min(a.shape[:2]) < loop.patch_size:
        return frame
    guides = guide_of(a, None, context), guide_of(b, None, context)
    canvas, still = guides[0].copy(), np.zeros((*a.shape[:2], 2), np.int32)
    examples = []
    for guide, share in zip(guides, (1 - time, time)):
        # The photo with more to show at a place lasts longer there, so less is seen double.
        trust = share * (_blurred(guide[..., 3], 6, context) + np.float32(8))
        examples.append(
            Example(guide, trust=trust, search_range=(3, 3), forward=still, weights=trust)
        )
    loop.vote(canvas, None, [example.ballot(example.guide) for example in examples])
    loop.refine(canvas, examples, Effort(2, 1))
    ballots = [example.ballot(image) for example, image in zip(examples, (a, b))]
    vote(ballots, _TAPER, frame, None, context)
    return frame


def _frame(a: Array, b: Array, halfway: Array, time: float, loop: Loop) -> Array:
    context = loop.context
    motion = halfway
    for _ in range(3):  # Find what passes each place at this time.
        motion = warp(halfway, motion, 0.5 - time, context)
    motion = _stretched(motion, a.shape, context)
    a, b = warp(a, motion, -time, context), warp(b, motion, 1 - time, context)
    # Colours change evenly, and only the detail is left for patches to choose between.
    shade_a, shade_b = _blurred(a, 12, context), _blurred(b, 12, context)
    a = _mixed([(1, a), (time, shade_b), (-time, shade_a)], context)
    b = _mixed([(1, b), (1 - time, shade_a), (time - 1, shade_b)], context)
    return _regenerated(a, b, time, loop)


def _like(a: Array, b: Array) -> Array:
    """Return b as (H, W, C), in the channels, units and dtype of a. A missing alpha is opaque."""
    plain, b = comparable(a, b)
    if plain.shape[2] < np.atleast_3d(a).shape[2]:
        b = np.dstack([b, np.full(b.shape[:2], white_level(a), np.float32)])
    return b if b.dtype == a.dtype else to_dtype(b.astype(np.float64), a.dtype)


def morph(
    a: nk.ImageLike,
    b: nk.ImageLike,
    *,
    frames: int = 24,
    patch_size: int = 7,
    method: FieldSolverChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> nk.Batch[Array]:
    """Return a list of frames in which one photo turns into another.

    Parameters
    ----------
    a, b
        Paths, Pillow images, or (H, W) or (H, W, C) arrays. The frames have the size, channels and
        dtype of ``a``, to which ``b`` is brought.
    frames
        How many, with ``a`` as the first and ``b`` as the last.
    patch_size
        The side of a patch; odd.
    method
        The field solver, whose options may follow as keywords.

    Examples
    --------
    >>> dark, light = np.zeros((20, 30), np.uint8), np.full((20, 30), 200, np.uint8)
    >>> [int(frame[0, 0]) for frame in morph(dark, light, frames=3)]
    [0, 100, 200]
    """
    context = nk.Context.of(context, seed, threads, progress)
    loop = Loop.of(method, options, patch_size, context)
    count = convert(frames, int, "frames")
    if not 2 <= count <= MOST_FRAMES:
        raise nk.InputError(f"frames is {count}; wanted 2 to {MOST_FRAMES:,}")
    first, last = as_image(a, "a"), as_image(b, "b")
    if not first.size or not last.size:
        raise nk.InputError(f"a has shape {first.shape} and b {last.shape}; wanted some pixels")
    require_memory(count * first.nbytes + 64 * first.size, f"a morph of {count} frames")
    last = _like(first, last)
    levels = Levels.of(first, last)
    with context.pool():
        start, end = levels.encode(first, context), levels.encode(last, context)
        if end.shape != start.shape:
            end = resize(end, start.shape, context)
            last = levels.decode(end)
        halfway = _halfway_motion(
            guide_of(start, None, context), guide_of(end, None, context), loop
        )

        def frame(number: int) -> Array:
            # Every frame has the same random numbers, which keeps them from flickering.
            own_loop = loop.with_patch_size(loop.patch_size)
            return levels.decode(_frame(start, end, halfway, number / (count - 1), own_loop))

        made = [first.copy(), *context.map(frame, range(1, count - 1), "Morphing"), last.copy()]
    names = (f"{number:0{len(str(count - 1))}}" for number in range(count))
    return nk.Batch((image.reshape(first.shape) for image in made), names)
