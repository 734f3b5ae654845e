"""Voting: each pixel becomes the weighted mean of what the patches that cover it have there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.images import as_image
from nearkin_plugins.synthesis import _kernels
from nearkin_plugins.synthesis.levels import Levels, band_rows

_SLACK = 16  # The lanes of the widest vector.
_FEWEST_VALUES, _MOST_VALUES = 1 << 16, 1 << 18  # in a band: worth a thread, and still cached
_MOST_WORK = 4e8


class Ballot(NamedTuple):
    """The votes of one field.

    Attributes
    ----------
    image
        (H, W, C) bytes or float32: where the patches come from.
    offsets, weights
        int32 (h, w, 2) and float32 (h, w), for each pixel of the canvas. Weight 0 is no vote.
    backward
        Whether they are instead for each pixel of the image, and lead to the canvas.
    shift
        (dx, dy), added to every offset.
    """

    image: Array
    offsets: Array
    weights: Array
    backward: bool = False
    shift: tuple[int, int] = (0, 0)


class Tally(NamedTuple):
    """The sums for a band of rows; ``_voting.pxi`` has the layout."""

    shape: tuple[int, ...]
    top: int
    taper: Array
    row_taper: Array
    sums: Array
    totals: Array


def vote_rows(
    ballots: Sequence[Ballot],
    taper: Array,
    shape: tuple[int, ...],
    top: int,
    rows: Array,
    where: Array | None = None,
) -> Array:
    """Fill and return ``rows``, which start at row ``top`` of a canvas of the given shape."""
    _, width, channels = shape
    row_taper = np.zeros(len(taper) * channels + _SLACK, np.float32)
    row_taper[:-_SLACK] = taper.repeat(channels)
    sums = np.zeros((len(rows), width * channels + _SLACK), np.float32)
    totals = np.zeros((len(rows), len(taper) + width), np.float32)
    tally = Tally(shape, top, taper, row_taper, sums, totals)
    for ballot in ballots:
        _kernels.cast(tally, ballot)
    _kernels.count(tally, where, np.empty(width, np.float32), rows)
    return rows


def vote(
    ballots: Sequence[Ballot], taper: Array, canvas: Array, where: Array | None, context: nk.Context
) -> None:
    """Change the pixels of an (H, W, C) canvas that get votes, and are set in any ``where``.

    ``taper`` is float32, as long as a patch is wide: the weight of each of its rows and columns.
    """

    def vote_band(top: int, bottom: int) -> None:
        wanted = None if where is None else where[top:bottom]
        vote_rows(ballots, taper, canvas.shape, top, canvas[top:bottom], wanted)

    # A band also goes through the patches that overlap it, so a large canvas gets larger bands.
    rows = band_rows(canvas, min(max(canvas.size // 4, _FEWEST_VALUES), _MOST_VALUES))
    rows = min(rows, math.ceil(_MOST_WORK / (canvas[0].size * len(taper) ** 2)))
    context.map_chunks(vote_band, len(canvas), rows)


def reconstruct(
    field: nk.Field,
    image: nk.ImageLike,
    *,
    threads: int | None = None,
    context: nk.Context | None = None,
) -> Array:
    """Return the first image of a field, rebuilt from ``image``, the second.

    See :meth:`nearkin.Field.reconstruct`.
    """
    context = nk.Context.of(context, threads=threads)
    if not isinstance(field, nk.Field):
        raise nk.InputError(f"field is {type(field).__name__}; wanted a Field")
    pixels = as_image(image)
    height, width = field.valid.shape[:2]
    rebuilt = np.zeros((height, width, *pixels.shape[2:]), pixels.dtype)
    if not rebuilt.size or not pixels.size or field.patch_size > min(height, width):
        return rebuilt
    offsets = field.offsets.reshape(height, width, -1, 2)
    if offsets.dtype != np.int32:
        offsets = np.rint(offsets.clip(-(2**30), 2**30)).astype(np.int32)
    valid = field.valid.reshape(height, width, -1)
    levels = Levels.of(pixels)
    values = levels.encode(pixels, context)
    ballots = [
        Ballot(values, np.ascontiguousarray(offsets[:, :, rank]), valid[:, :, rank].astype("f4"))
        for rank in range(valid.shape[2])
    ]
    canvas = np.full(
        (height, width, values.shape[2]), 0 if values.itemsize == 1 else -1, values.dtype
    )
    vote(ballots, np.ones(field.patch_size, np.float32), canvas, None, context)
    np.copyto(rebuilt.reshape(canvas.shape), levels.decode(canvas), where=canvas >= 0)
    return rebuilt
