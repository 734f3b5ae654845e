"""Changing a photo's shape by bidirectional similarity (Simakov et al., CVPR 2008).

Every patch of the result should be in the photo, and every patch of the photo in the result. A
small copy is squeezed a little at a time, most where it is plain, and the loop undoes each squeeze
by dropping what repeats. The matches are then refined at ever finer scales.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io.images import as_image, as_mask
from nearkin.kinds.fields import FieldSolverChoice
from nearkin.options import convert
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.synthesis import masks
from nearkin_plugins.synthesis.inpainting import filled_in
from nearkin_plugins.synthesis.levels import Levels, guide_of, in_bands
from nearkin_plugins.synthesis.loop import Effort, Example, Loop, Move, carry, scaled
from nearkin_plugins.synthesis.seams import render
from nearkin_plugins.synthesis.warping import warp

MOST_STRETCH = 16
COARSEST = 5_000  # pixels
STEP = 0.04
RATIO = 0.7
BOTH_WAYS = 100_000  # Above this many pixels the layout is settled, and one direction will do.
COMPLETE = 1.0
ROUNDS = 3
ENERGY = 2.0
RADIUS = 8


class _Layout(NamedTuple):
    """Where the edges between a photo's rows, and between its columns, lie in a canvas."""

    rows: Array
    columns: Array

    @property
    def extent(self) -> tuple[float, float]:
        return float(self.rows[-1]), float(self.columns[-1])

    def towards(self, other: "_Layout", share: float) -> "_Layout":
        return _Layout(*(own + share * (later - own) for own, later in zip(self, other)))

    def fitted(self, scale: float) -> "_Layout":
        """Return the layout at about a scale, with a whole number of rows and columns."""
        return _Layout(*(edges * (round(edges[-1] * scale) / edges[-1]) for edges in self))

    @property
    def shape(self) -> tuple[int, int]:
        return round(self.rows[-1]), round(self.columns[-1])

    def move_to(self, other: "_Layout") -> Move:
        rows, columns = (
            np.interp(np.arange(count) + 0.5, own, later) - 0.5
            for count, own, later in zip(self.shape, self, other)
        )
        return rows, columns


def _edges(detail: Array, protected: Array, size: int, name: str) -> Array:
    """Return the edges of lines that fill a size. Plain lines give most, and protected ones none."""
    count, kept = len(detail), int(np.count_nonzero(protected))
    if size == count:
        return np.arange(count + 1.0)
    if kept >= min(size, count):
        raise nk.InputError(
            f"protect spans {kept} pixels of the {name}, which goes from {count} to {size}; "
            "wanted less than both"
        )
    give = (detail[~protected] / (detail.mean() + 1e-9) + 0.1) ** -ENERGY
    give = give / give.mean() * math.copysign(1, size - count)
    low, high = 0.0, 64.0
    for _ in range(50):
        effort = (low + high) / 2
        widths = np.exp(effort * give) if size < count else 1 + effort * give
        low, high = (
            (effort, high) if (widths.sum() > size - kept) == (size < count) else (low, effort)
        )
    spans = np.ones(count)
    spans[~protected] = (widths + 1e-6) * ((size - kept) / (widths + 1e-6).sum())
    return np.concatenate([[0], spans.cumsum()])


def _goal(guide: Array, protect: Array, remove: Array | None, shape: tuple[int, int]) -> _Layout:
    small = resize(guide, [min(side, 48) for side in guide.shape[:2]]).astype(np.float32)
    edges = []
    for axis, name in enumerate(("height", "width")):
        steps = np.abs(
            np.diff(small[..., :3], axis=axis, prepend=small.take([0], axis)[..., :3])
        ).mean(axis=(1 - axis, 2))
        steps = resize(resize(steps[None], (1, 16)), (1, guide.shape[axis]))[0] + 1
        if remove is not None and shape[axis] < guide.shape[axis]:
            steps *= np.where(remove.any(axis=1 - axis), 0.5, 1)
        edges.append(
            _edges(steps.astype(np.float64), protect.any(axis=1 - axis), shape[axis], name)
        )
    return _Layout(*edges)


def _scales(old: tuple[int, ...], new: tuple[int, int], size: int) -> list[float]:
    """Return the scales to work at, from the coarsest up to 1."""
    pixels, side = max(old[0] * old[1], new[0] * new[1]), min(*old[:2], *new)
    scales = [1.0]
    while pixels * scales[0] ** 2 > COARSEST and side * scales[0] * RATIO >= 2 * size:
        large = pixels * scales[0] ** 2 > 4 * BOTH_WAYS and side * scales[0] >= 4 * size
        scales.insert(0, scales[0] * (0.5 if large else RATIO))
    return scales


def _pin(canvas: Array, image: Array, protect: Array, places: Move) -> Array:
    """Copy the protected pixels to their places in a canvas, and return which others there are."""
    rows, columns = (
        np.floor(at + 0.5001).astype(np.intp).clip(0, n - 1) for at, n in zip(places, protect.shape)
    )
    pinned = protect.take(rows, axis=0).take(columns, axis=1)
    if pinned.any():
        masks.paste(canvas, image.take(rows, axis=0).take(columns, axis=1), pinned)
    return ~pinned


def _synthesise(guide: Array, protect: Array, plain: _Layout, goal: _Layout, loop: Loop) -> Example:
    """Return the photo as an example, with a match for each patch of the goal."""
    context = loop.context
    scales = _scales(guide.shape, goal.shape, loop.patch_size)
    change = max(abs(math.log(new / old)) for new, old in zip(goal.extent, plain.extent))
    count = math.ceil(change / STEP)
    stages = [(scales[0], step / count) for step in range(1, count + 1)] + [
        (s, 1) for s in scales[1:]
    ]
    guides = {1.0: guide}
    for coarser, finer in zip(scales[-2::-1], scales[::-1]):
        guides[coarser] = resize(guides[finer], plain.fitted(coarser).shape, context)
    layout, canvas = plain.fitted(scales[0]), guides[scales[0]]
    still = np.zeros((*layout.shape, 2), np.int32)
    example = Example(canvas, forward=still, backward=still)
    with context.task("Retargeting", len(stages)) as task:
        for scale, share in stages:
            earlier, layout = layout, plain.towards(goal, share).fitted(scale)
            move, image = earlier.move_to(layout), guides[scale]
            zoom = scaled(example.guide.shape, image.shape)
            before, example = example, Example(image)
            example.forward, _ = carry(before.forward, move, zoom, layout.shape, context)
            if scale == scales[0]:
                rows, columns = (at - np.arange(len(at)) for at in layout.move_to(earlier))
                shifts = np.stack(np.meshgrid(columns, rows), axis=2).astype(np.float32)
                canvas = warp(canvas, shifts, 1, context)
            else:
                canvas = resize(canvas, layout.shape, context).copy()
                loop.vote(canvas, None, [example.ballot(image)])
            both_ways = scale == scales[0] or canvas[..., 0].size < BOTH_WAYS
            if both_ways:
                example.backward, _ = carry(before.backward, zoom, move, image.shape, context)
                example.importance = COMPLETE * 0.5 * canvas[..., 0].size / image[..., 0].size
            unknown = None
            if protect.any():
                kept = resize(protect.view(np.uint8) * np.uint8(255), image.shape, context) > 127
                unknown = _pin(canvas, image, kept, layout.move_to(plain.fitted(scale)))
            effort = Effort(ROUNDS, RADIUS, scale < 1 or share < 1) if both_ways else Effort(1, 2)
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
    """Return a photo at another size, with what it shows at its own size and proportions.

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
        plain = _Layout(np.arange(old[0] + 1.0), np.arange(old[1] + 1.0))
        goal = _goal(guide, kept, unwanted, shape)
        ballot = _synthesise(guide, kept, plain, goal, loop).ballot(values)
        canvas = np.zeros((*shape, values.shape[2]), values.dtype)
        unknown = _pin(canvas, values, kept, goal.move_to(plain))
        drawn = render([ballot], canvas, unknown, context)
        result = np.empty(canvas.shape, pixels.dtype)
        in_bands(lambda a, b: np.copyto(result[a:b], levels.decode(drawn[a:b])), result, context)
    _pin(result, np.atleast_3d(pixels), kept, goal.move_to(plain))
    return result.reshape(*shape, *pixels.shape[2:])
