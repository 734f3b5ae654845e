"""Labels both views, a band of rows at a time, and makes one clean field of them."""

import itertools

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io.images import to_dtype, to_grey, white_level
from nearkin_plugins.stereo import Stereo, _kernels, costs
from nearkin_plugins.stereo.costs import View

MOST_DISPARITIES = 4096
# Disparities are held in 16 bits, as quarters of a pixel: estimates are no finer than that.
_STEPS = 4
# Large pairs go in overlapping bands, so that memory does not grow with their height and
# stays mostly in the cache.
_COSTS_IN_A_BAND = 1 << 22
_FEWEST_ROWS, _OVERLAP = 108, 10
_BYTES_PER_COST = 8
# The views show slightly different things, so their means differ this much anyway.
_SAME_EXPOSURE = 0.95
_MEDIAN_RADIUS, _MEDIAN_ROWS = 5, 64
# A filled pixel has a quarter of the say. The scale keeps a median's weights within 16 bits.
_TRUST = np.array([128, 512], np.int16)


def _in_bytes(problem: nk.StereoProblem) -> list[Array]:
    """Return both views as bytes: in grey unless both have colour, and stretched alike."""
    views = [problem.left, problem.right]
    if views[0].shape != views[1].shape or views[0].dtype != views[1].dtype:
        views = [v / np.float32(white_level(v)) for v in views]
    if views[0].shape != views[1].shape:
        views = [to_grey(view)[..., None] for view in views]
    if views[0].dtype == views[1].dtype == np.uint8:
        return views
    low, high = min(float(v.min()) for v in views), max(float(v.max()) for v in views)
    return [
        to_dtype((view / 2 - low / 2) / (high / 2 - low / 2 or 1) * 255, np.uint8) for view in views
    ]


def _exposed_alike(views: list[Array]) -> list[Array]:
    """Dim each colour of the brighter view to the other's mean, where they plainly differ."""
    means = np.array([view[::2].mean(axis=0).mean(axis=0) + 1 for view in views])
    gains = (means.min(axis=0) / means).astype(np.float32)
    return [
        to_dtype(view * gain, np.uint8) if gain.min() < _SAME_EXPOSURE else view
        for view, gain in zip(views, gains)
    ]


def _bands(height: int, row_size: int) -> list[tuple[int, int]]:
    count = -(-height // max(_COSTS_IN_A_BAND // row_size, _FEWEST_ROWS))
    return list(itertools.pairwise(height * band // count for band in range(count + 1)))


def _median(colours: Array, quarters: Array, valid: Array, context: nk.Context) -> Array:
    """Return each pixel's weighted median among the disparities round it."""
    radius, lanes = _MEDIAN_RADIUS, _kernels.lanes()
    planes = np.concatenate([colours, quarters[:, None], _TRUST.take(valid)[:, None]], axis=1)
    planes = np.pad(planes, ((radius, radius), (0, 0), (radius, radius + lanes)), "edge")
    planes = np.ascontiguousarray(planes)
    medians = np.empty((len(quarters), quarters.shape[1] + lanes), np.int16)
    context.map_chunks(
        lambda start, stop: _kernels.median(planes, medians, start, stop),
        len(quarters),
        _MEDIAN_ROWS,
    )
    return medians[:, : quarters.shape[1]]


def solve(problem: nk.StereoProblem, options: Stereo, context: nk.Context) -> nk.Field:
    """Find the left view's disparities."""
    height, width = shape = problem.left.shape[:2]
    if not height * width:
        return nk.Field.from_disparity(np.zeros(shape), np.zeros(shape))
    lowest = min(max(problem.min_disparity, 1 - width), problem.max_disparity)
    count = max(min(problem.max_disparity, width - 1) - lowest, 0) + 1
    if count > MOST_DISPARITIES:
        raise nk.TooLargeError(
            f"the range holds {count:,} disparities; the limit is {MOST_DISPARITIES:,}"
        )
    bands = _bands(height, width * count)
    rows = min(height, bands[0][1] + 2 * _OVERLAP)
    require_memory(
        min(context.workers, 2 * len(bands)) * rows * width * count * _BYTES_PER_COST, "stereo"
    )
    pixels = _exposed_alike(_in_bytes(problem))
    labels = np.empty((2, *shape), np.int32)
    quarters, paid = np.empty(shape, np.int16), np.empty(shape, np.float32)

    def label(job: tuple[tuple[int, int], int]) -> None:
        (start, stop), side = job
        top = max(start - _OVERLAP, 0)
        kept = slice(start - top, stop - top)
        own, other = (View.of(view[top : stop + _OVERLAP]) for view in pixels)
        if side:
            own, other = other.mirrored(), own.mirrored()
        unary = costs.matching_costs(own, other, lowest, count, context)
        model = costs.model(own, unary, options.smoothness)
        found = nk.infer(
            model, method=options.solver, iterations=options.iterations, context=context
        )
        chosen = labels[side, start:stop]
        chosen[:] = found.labels[kept, :: -1 if side else 1]
        if not side:
            _kernels.interpolate(unary[kept], chosen, quarters[start:stop], paid[start:stop])

    context.map(label, list(itertools.product(bands, (0, 1))), "stereo")
    if not options.subpixel:
        quarters[:] = _STEPS * labels[0]
    valid = np.empty(shape, bool)
    _kernels.check_and_fill(labels[0], labels[1], lowest, quarters, valid)
    colours = np.broadcast_to(pixels[0].transpose(0, 2, 1), (height, 3, width))
    disparity = _median(colours, quarters, valid, context) / np.float32(_STEPS) + np.float32(lowest)
    return nk.Field.from_disparity(disparity, paid, valid)
