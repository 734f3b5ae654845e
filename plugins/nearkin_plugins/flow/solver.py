"""The stages of the flow solver."""

import math

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io.images import without_alpha
from nearkin_plugins.flow import Flow, filling, matching
from nearkin_plugins.flow.refinement import refine
from nearkin_plugins.kernels.pyramid import pyramid, resize

_SMALLEST_SIDE = 16
_BYTES_PER_PIXEL = 100
_SAMPLE_VALUES = 1 << 14
_VALUES_AT_ONCE = 1 << 17


def _half_range(frames: list[Array]) -> tuple[float, float]:
    """Return half of the lowest and highest value, ignoring a few that lie far beyond the rest."""
    step = 1 + math.isqrt(frames[0].size // _SAMPLE_VALUES)
    sample = np.sort(np.array([f[::step, ::step] for f in frames], np.float64) / 2, axis=None)
    low, high = float(sample[len(sample) // 1000]), float(sample[-1 - len(sample) // 1000])
    if low == high:
        return min(float(f.min()) for f in frames) / 2, max(float(f.max()) for f in frames) / 2
    spread = high - low
    return max(float(sample[0]), low - spread), min(float(sample[-1]), high + spread)


def _working_frames(problem: nk.FlowProblem, context: nk.Context) -> list[Array]:
    """Return the frames as float32 that spans 0 to 255, with one or three channels."""
    frames = [without_alpha(frame) for frame in (problem.source, problem.target)]
    low, high = _half_range(frames)
    unit = max((high - low) / 127.5, 1e-300) if high > low else 1.0
    precise = np.result_type(*frames, "f4" if unit > 1e-30 else "f8")
    height, width, channels = frames[0].shape
    working = [np.empty((height, width, min(channels, 3)), np.float32) for _ in frames]

    def convert(start: int, stop: int) -> None:
        for frame, out in zip(frames, working):
            with np.errstate(over="ignore"):
                scaled = np.divide(frame[start:stop], unit, dtype=precise)
                scaled -= 2 * (low / unit)
            if channels > 3:
                groups = np.array_split(scaled.clip(0, 255), 3, axis=2)
                scaled = np.dstack([group.mean(axis=2) for group in groups])
            np.clip(scaled, 0, 255, out=out[start:stop])

    context.map_chunks(convert, height, 1 + _VALUES_AT_ONCE // (width * channels))
    return working


def _rescaled(flow: Array, shape: tuple[int, ...], context: nk.Context) -> Array:
    factors = np.array([shape[1] / flow.shape[1], shape[0] / flow.shape[0]], np.float32)
    rows = flow.reshape(len(flow), -1) * np.tile(factors, flow.shape[1])
    return resize(rows.reshape(flow.shape), shape, context)


def solve(problem: nk.FlowProblem, options: Flow, context: nk.Context) -> nk.Field:
    """Return the flow, which is valid where the matches in both directions agreed."""
    height, width = problem.source.shape[:2]
    if not height * width:
        return nk.Field(np.zeros((height, width, 2), np.float32))
    require_memory(_BYTES_PER_PIXEL * height * width, "the flow")
    with context.pool(), context.task("Optical flow", 3) as task:
        sources, targets = context.map(
            lambda frame: pyramid(frame, smallest=_SMALLEST_SIDE, context=context),
            _working_frames(problem, context),
        )
        # Matches at half size are within the refinement's reach.
        level = min(1, len(sources) - 1)
        matches = matching.match(sources[level:], targets[level:], context)
        task.advance()
        flow = filling.fill(matches, sources[level:], context)
        task.advance()
        for source, target in zip(sources[level::-1], targets[level::-1]):
            flow = _rescaled(flow, source.shape, context)
            flow = refine(source, target, flow, options.smoothness, options.warps, context)
        task.advance()
    valid = matching.doubled(matches.valid, flow.shape) if level else matches.valid
    return nk.Field(flow, valid=valid)
