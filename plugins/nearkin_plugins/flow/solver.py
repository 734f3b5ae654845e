"""The stages of the flow solver."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.io.images import without_alpha
from nearkin_plugins.flow import Flow, filling, matching
from nearkin_plugins.flow.refinement import refine
from nearkin_plugins.kernels.pyramid import pyramid, resize

_SMALLEST_SIDE = 16
_BYTES_PER_PIXEL = 100


def _working_frames(problem: nk.FlowProblem, context: nk.Context) -> list[Array]:
    """Return the frames as float32 that spans 0 to 255, with one or three channels."""
    frames = [without_alpha(frame) for frame in (problem.source, problem.target)]
    low = min(float(frame.min()) for frame in frames)
    unit = max(float(frame.max()) for frame in frames) / 255 - low / 255 or 1.0

    def working(frame: Array) -> Array:
        scaled = np.divide(frame, unit, dtype=np.result_type(frame, np.float32))
        scaled -= low / unit
        if scaled.shape[2] > 3:
            scaled = np.dstack([part.mean(axis=2) for part in np.array_split(scaled, 3, axis=2)])
        return np.asarray(scaled, np.float32)

    return context.map(working, frames)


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
