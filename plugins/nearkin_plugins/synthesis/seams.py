"""Smooth filling, and the last vote, which levels the steps between patches of unlike shade."""

import functools
from collections.abc import Sequence

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.synthesis import _kernels
from nearkin_plugins.synthesis.levels import in_bands
from nearkin_plugins.synthesis.voting import Ballot, vote_rows

_TAPER = np.array([1, 12, 1], np.float32)
_LARGEST_STEP = 24.0  # in levels. A larger mismatch is an edge, which would bleed if levelled.
_DECAY = 1 / 48**2  # A correction fades over some 48 pixels.


def membrane(
    values: Array,
    unknown: Array,
    context: nk.Context,
    forces: Array | None = None,
    decay: float = 0.0,
    sweeps: int = 2,
) -> Array:
    """Return float32 (H, W, C) values that are kept where known, and smooth elsewhere.

    There they roughly solve ``decay * u - laplacian(u) = forces``: each scale starts from the
    solution at half its size, which leaves only fine errors for a few Jacobi sweeps.
    """
    free = unknown[..., None].repeat(values.shape[2], axis=2)
    solved = np.empty(values.shape, np.float32)
    in_bands(lambda a, b: np.multiply(values[a:b], ~free[a:b], out=solved[a:b]), solved, context)
    if unknown.size == 1 or not unknown.any():
        return solved
    half = -(-len(unknown) // 2), -(-unknown.shape[1] // 2)
    known = resize(~unknown, half, context)
    means = resize(solved, half, context) / np.maximum(known, np.float32(1e-6))[..., None]
    pulls = None if forces is None else 4 * resize(forces, half, context)
    least = 0.3 if known.max() > 0.3 else 0.0
    coarse = membrane(means, known <= least, context, pulls, 4 * decay, min(2 * sweeps, 8))
    spare = resize(coarse, unknown.shape, context)
    in_bands(lambda a, b: np.copyto(solved[a:b], spare[a:b], where=free[a:b]), solved, context)
    forces = np.zeros(solved.shape, np.float32) if forces is None else forces
    for _ in range(sweeps):
        in_bands(
            functools.partial(_kernels.relax, solved, forces, free, decay, spare), free, context
        )
        solved, spare = spare, solved
    return solved


def render(ballots: Sequence[Ballot], canvas: Array, unknown: Array, context: nk.Context) -> Array:
    """Return a canvas in float32, with its unknown pixels voted on and their seams levelled.

    The vote is narrow, so it keeps the grain. Where neighbours come from different places, the
    step between them differs from the step at either place; a membrane takes up the difference.
    """
    voted, misfits, forces = (np.empty(canvas.shape, np.float32) for _ in range(3))

    def vote_band(top: int, bottom: int) -> None:
        first, last = max(top - 1, 0), min(bottom + 1, len(canvas))
        inner = slice(top - first, bottom - first)
        rows = vote_rows(
            ballots, _TAPER, canvas.shape, first, canvas[first:last].astype(np.float32)
        )
        pulls = np.zeros_like(rows)
        for shift, near, far in (
            ((1, 0), np.s_[:, :-1], np.s_[:, 1:]),
            ((0, 1), np.s_[:-1], np.s_[1:]),
        ):
            beside = np.empty_like(rows)
            beside[near] = rows[far]
            shifted = [ballot._replace(shift=shift) for ballot in ballots]
            steps = vote_rows(shifted, _TAPER, canvas.shape, first, beside)[near] - rows[far]
            steps.clip(-_LARGEST_STEP, _LARGEST_STEP, out=steps)
            pulls[near] -= steps
            pulls[far] += steps
        voted[top:bottom], forces[top:bottom] = rows[inner], pulls[inner]
        misfits[top:bottom] = (canvas[top:bottom] - rows[inner]).clip(-_LARGEST_STEP, _LARGEST_STEP)

    in_bands(vote_band, canvas, context)
    voted += membrane(misfits, unknown, context, forces, _DECAY)
    return voted
