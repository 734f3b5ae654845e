"""Filling holes, from a scale at which they are a few patches wide down to the pixels."""

import math
from typing import Any, NamedTuple, TypeGuard

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io.images import as_image, as_mask
from nearkin.kinds.fields import FieldSolverChoice
from nearkin.kinds.fields.patches import whole_patches
from nearkin.options import convert
from nearkin_plugins.kernels.boxes import Box, bounds
from nearkin_plugins.kernels.patches import empty_with_slack
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.synthesis import guess, masks
from nearkin_plugins.synthesis.levels import Levels, guide_of, in_bands
from nearkin_plugins.synthesis.loop import Effort, Example, Loop, carry, scaled
from nearkin_plugins.synthesis.masks import window
from nearkin_plugins.synthesis.seams import membrane, render

_GAP = 48  # Holes that are farther apart are filled one by one.
_FEW_PATCHES = 64
_FIRST_EFFORT = Effort(4)
_SMALL_HOLE, _LARGE_HOLE = 3_000, 100_000  # in pixels
_ROUGHER = 1.1


class _Scale(NamedTuple):
    """The surroundings of a hole at one size. Other holes there are merely not usable."""

    guide: Array
    usable: Array
    box: Box  # Holds every patch that covers part of the hole.
    hole: Array  # within the box


def _scale(guide: Array, usable: Array, hole: Array, size: int) -> _Scale:
    box = bounds(hole).grown(size - 1, hole.shape)
    return _Scale(guide, usable, box, np.ascontiguousarray(hole[window(box)]))


def _has_patches(usable: Array, size: int, count: int) -> bool:
    """Return whether a mask holds some whole patches, looking no further than it must."""
    for top in range(0, len(usable), 256):
        count -= int(np.count_nonzero(whole_patches(usable[top : top + 255 + size], size)))
        if count <= 0:
            return True
    return False


def _fitting_size(usable: Array, largest: int) -> int | None:
    """Return the largest patch size that leaves a fair choice of patches, if any does."""
    count = 1 + int(np.count_nonzero(usable)) // 50
    return next((size for size in range(largest, 1, -2) if _has_patches(usable, size, count)), None)


def _surroundings(hole: Array, source: Array | None, box: Box, size: int) -> tuple[Box, Array]:
    """Return the part of the photo to work in, and which of its pixels may be copied."""
    area = int(np.count_nonzero(hole[window(box)]))
    margin = 48 + size + int(1.5 * min(box.width, box.height, math.sqrt(area)))
    part = box.grown(margin, hole.shape)
    if source is not None:
        part = masks.union(part, bounds(source))
        return part, source[window(part)]
    while True:
        usable = ~hole[window(part)]
        if usable.size == hole.size or _has_patches(usable, size, area):
            return part, usable
        margin *= 2
        part = box.grown(margin, hole.shape)


def _scales(guide: Array, usable: Array, hole: Array, loop: Loop) -> list[_Scale]:
    """Return ever smaller scales, until a first guess spans the hole or little is left to copy."""
    size, context = loop.patch_size, loop.context
    scales = [_scale(guide, usable, hole, size)]
    usable, hole = context.map(masks.as_bytes, (usable, hole))
    while (core := masks.eroded(scales[-1].hole, guess.DEEPEST)).any():
        # Shapes settle at the coarse scales, so the steps there are shorter.
        ratio = 0.5 if masks.eroded(core, 3 * guess.DEEPEST).any() else 0.65
        shape = math.ceil(ratio * len(hole)), math.ceil(ratio * hole.shape[1])
        usable, hole = resize(usable, shape, context), resize(hole, shape, context)
        if not _has_patches(usable > 96, size, _FEW_PATCHES):
            break
        guide = resize(guide, shape, context, empty_with_slack((*shape, 4)))
        scales.append(_scale(guide, usable > 96, hole > 160, size))
    return scales


def _guessed(scale: _Scale, loop: Loop) -> Example:
    """Return the example at the coarsest scale, with the first guess for its matches."""
    near = scale.box.grown(6 * guess.DEEPEST, scale.usable.shape)
    inner = window(masks.within(scale.box, near))
    hole = np.zeros((near.height, near.width), bool)
    hole[inner] = scale.hole
    guide, usable = scale.guide[window(near)], scale.usable[window(near)]
    offsets = guess.first_offsets(guide, hole, usable, loop.patch_size, loop.context)[inner]
    weights = ((offsets[..., 0] | offsets[..., 1]) != 0).astype(np.float32)
    forward = offsets + np.array(scale.box[:2], np.int32)
    return Example(scale.guide, scale.usable, forward=forward, weights=weights)


def _carried(coarse: _Scale, matched: Example, scale: _Scale, loop: Loop) -> Example:
    """Return the example at a finer scale, with the matches from the one before."""
    assert matched.forward is not None
    move = scaled(coarse.guide.shape, scale.guide.shape)
    rows, columns = window(coarse.box)
    own = move[0][rows] - scale.box.top, move[1][columns] - scale.box.left
    forward, weights = carry(
        matched.forward, own, move, scale.hole.shape, loop.context, matched.weights
    )
    return Example(scale.guide, scale.usable, forward=forward, weights=weights)


def _match_thin_parts(canvas: Array, hole: Array, example: Example, loop: Loop) -> None:
    """Search everywhere for the parts of a hole that were too thin to show at a coarser scale."""
    assert example.forward is not None and example.weights is not None
    thin = hole & (example.weights == 0)
    if thin.any():
        fresh = Example(example.guide, example.usable)
        loop.refine(canvas, [fresh], _FIRST_EFFORT._replace(redraw=True), thin)
        assert fresh.forward is not None and fresh.weights is not None
        example.forward = np.where(fresh.weights[..., None] > 0, fresh.forward, example.forward)


def _synthesise(scales: list[_Scale], loop: Loop) -> Example:
    """Return the example at the finest scale, with a match for each patch over the hole."""
    example = _guessed(scales[-1], loop)
    for number, scale in enumerate(reversed(scales)):
        if number:
            example = _carried(scales[-number], example, scale, loop)
        smooth = scale.guide[window(scale.box)]
        canvas = smooth.copy()
        loop.vote(canvas, scale.hole, [example.ballot(scale.guide)])
        area = np.count_nonzero(scale.hole)
        effort = Effort(3) if area < _SMALL_HOLE else Effort(2 if area < _LARGE_HOLE else 1, 2)
        if number and area >= _SMALL_HOLE:
            _match_thin_parts(canvas, scale.hole, example, loop)
        if area < _LARGE_HOLE:
            # Votes average, and so drift towards flat patches unless held as rough as the rim.
            rough = np.minimum(smooth[..., 3] * np.float32(_ROUGHER), 255).astype(np.uint8)
            np.maximum(canvas[..., 3], rough, out=canvas[..., 3], where=scale.hole)
        if number < 3:
            # Patches near the rim know more, so they outvote those within.
            depth = masks.depth(scale.hole, 28) * np.float32(0.65**number)
            example.trust = np.exp2(-depth)
        loop.refine(canvas, [example], effort if number else _FIRST_EFFORT, scale.hole)
    return example


def _blanked(photo: Array, holes: Array, context: nk.Context) -> Array:
    """Return a copy with a known pixel all over the holes, so nothing of theirs can show."""
    known = photo[np.unravel_index(holes.argmin(), holes.shape)]
    copy = np.empty_like(photo, order="C")

    def copy_band(top: int, bottom: int) -> None:
        copy[top:bottom] = photo[top:bottom]
        masks.paste(copy[top:bottom], np.tile(known, (photo.shape[1], 1)), holes[top:bottom])

    in_bands(copy_band, copy, context)
    return copy


def _fill_smoothly(image: Array, holes: Array, context: nk.Context) -> None:
    part = window(bounds(holes).grown(2, holes.shape))
    filled = membrane(image[part], holes[part], context)
    rounding = np.float32(0.5 if image.dtype == np.uint8 else 0)
    in_bands(
        lambda a, b: np.add(filled[a:b], rounding, out=image[part][a:b], casting="unsafe"),
        filled,
        context,
    )


def _fill(out: Array, holes: Array, usable: Array, box: Box, loop: Loop) -> None:
    """Fill the holes in one rectangle of a photo, in place."""
    context = loop.context
    require_memory(
        (12 + 2 * out[0, 0].nbytes) * holes.size + 120 * box.width * box.height, "inpainting"
    )
    photo = _blanked(out, holes, context)
    levels = Levels.of(photo)
    values = levels.encode(photo, context)
    own = np.zeros(holes.shape, bool)
    own[window(box)] = holes[window(box)]
    size = _fitting_size(usable, loop.patch_size)
    if size is None:
        _fill_smoothly(values, holes, context)
        filled = values[window(box)]
    else:
        loop = loop.with_patch_size(size)
        guide = guide_of(values, holes, context)
        _fill_smoothly(guide, holes, context)
        scales = _scales(guide, usable, own, loop)
        ballot = _synthesise(scales, loop).ballot(values)
        box = scales[0].box
        filled = render([ballot], values[window(box)], holes[window(box)], context)
    out, own = out[window(box)], own[window(box)]
    in_bands(lambda a, b: masks.paste(out[a:b], levels.decode(filled[a:b]), own[a:b]), out, context)


def filled_in(pixels: Array, hole: Array, source: Array | None, loop: Loop) -> Array:
    """Return a copy of checked pixels with a hole filled, from outside it or from ``source``."""
    result = np.empty_like(pixels)
    if pixels.size:
        in_bands(lambda a, b: np.copyto(result[a:b], pixels[a:b]), pixels, loop.context)
    boxes, done = masks.groups(hole, _GAP), np.zeros(hole.shape, bool)
    with loop.context.pool(), loop.context.task("Filling holes", len(boxes)) as task:
        for box in boxes:
            part, usable = _surroundings(hole, source, box, loop.patch_size)
            # Holes that are done give context to the rest, but nothing is copied from them.
            holes = hole[window(part)] & ~done[window(part)]
            photo = np.atleast_3d(result[window(part)])
            _fill(photo, holes, np.ascontiguousarray(usable), masks.within(box, part), loop)
            done[window(box)] = True
            task.advance()
    return result


def _is_gappy(image: nk.ImageLike) -> TypeGuard[Array]:
    """Return whether an array of pixels has NaN or infinity, as gaps in a depth map are marked."""
    is_floats = isinstance(image, np.ndarray) and image.dtype.kind == "f" and image.ndim in (2, 3)
    return is_floats and not np.isfinite(np.asarray(image)).all()


def inpaint(
    image: nk.ImageLike,
    mask: nk.ImageLike,
    *,
    source: nk.ImageLike | None = None,
    grow: int = 0,
    patch_size: int = 7,
    method: FieldSolverChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> Array:
    """Return a photo with its holes filled from the rest of it, in the same shape and dtype.

    No other pixel changes, and what was in the holes has no effect: in an array, it may be NaN.

    Parameters
    ----------
    image
        A path, a Pillow image, or an (H, W) or (H, W, C) array.
    mask
        The holes: bool, 0/1, 0/255 or a painted picture, of the same size.
    source
        A mask of the pixels to copy from. By default they are those around each hole.
    grow
        Widen the holes by this many pixels, to take in an object's halo.
    patch_size
        The side of a patch; odd.
    method
        The field solver, whose options may follow as keywords.

    Examples
    --------
    >>> stripes = np.tile(np.uint8([0, 0, 200, 200]), (60, 15))
    >>> hole = np.zeros((60, 60), bool)
    >>> hole[20:40, 20:40] = True
    >>> np.array_equal(inpaint(stripes * ~hole, hole), stripes)
    True
    """
    loop = Loop.of(method, options, patch_size, nk.Context.of(context, seed, threads, progress))
    pixels = image.copy() if _is_gappy(image) else as_image(image)
    hole = as_mask(mask, pixels.shape)
    if convert(grow, int, "grow") < 0:
        raise nk.InputError(f"grow is {grow}; wanted 0 or more")
    if grow:
        hole = masks.grown(hole, int(grow))
    if _is_gappy(image):
        pixels[hole] = 0
        pixels = as_image(pixels)
    if hole.size and hole.all():
        raise nk.InputError("mask covers the whole image; wanted some pixels to fill it from")
    usable = None if source is None else as_mask(source, pixels.shape, "source") & ~hole
    if usable is not None and hole.any() and not _fitting_size(usable, 3):
        raise nk.InputError("source is too thin outside the mask; wanted 3 x 3 pixels or more")
    return filled_in(pixels, hole, usable, loop)
