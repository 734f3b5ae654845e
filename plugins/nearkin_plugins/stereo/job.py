"""``nk.stereo`` and ``nearkin stereo``."""

from pathlib import Path
from typing import Any

import nearkin as nk
from nearkin.io.files import refuse_overwriting
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.kinds.fields.field import FieldSolverChoice, solve_field
from nearkin.pipeline.outputs import write_value


def stereo(
    left: nk.ImageLike,
    right: nk.ImageLike,
    max_disparity: int = 64,
    *,
    min_disparity: int = 0,
    method: FieldSolverChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
    **options: Any,
) -> nk.Field:
    """Find where each pixel of the left view lies in the right one: at x - disparity.

    Parameters
    ----------
    left, right
        A rectified pair of one size: paths, Pillow images, or (H, W) or (H, W, C) arrays.
    max_disparity, min_disparity
        The range to search, with both ends.

    Returns
    -------
    Field
        Its ``disparity`` is float32 (H, W). Its ``valid`` is False where that is a guess.

    Examples
    --------
    >>> scene = np.random.default_rng(0).integers(0, 256, (40, 65), np.uint8)
    >>> round(stereo(scene[:, :60], scene[:, 5:], max_disparity=16).disparity[20, 30])
    5
    """
    context = nk.Context.of(context, seed, threads, progress)
    problem = nk.StereoProblem(left, right, max_disparity, min_disparity)
    return solve_field(problem, method, context, options)


def command(
    left: Path,
    right: Path,
    /,
    *,
    out: list[Path],
    max_disparity: int = 64,
    min_disparity: int = 0,
    occlusions: Path | None = None,
    method: FieldSolverChoice = "auto",
    context: nk.Context,
) -> dict[str, object]:
    """Find the disparities of a rectified pair of photos.

    Parameters
    ----------
    left
        The left view.
    right
        The right view.
    out
        A picture, or the disparities as .pfm or .npy. It can be repeated.
    max_disparity
        The largest disparity to try, in pixels.
    min_disparity
        The least.
    occlusions
        A picture that is white where the disparity is a guess.
    method
        The field solver.
    """
    refuse_overwriting([*out, *filter(None, [occlusions])], [left, right])
    for path in out:
        if path.suffix.lower() not in (*PHOTO_SUFFIXES, ".pfm", ".npy"):
            raise nk.InputError(f"out is {path}; wanted a picture, a .pfm or a .npy file")
    field = stereo(
        left, right, max_disparity, min_disparity=min_disparity, method=method, context=context
    )
    for path in out:
        write_value(path, field.disparity if path.suffix.lower() == ".npy" else field)
    if occlusions is not None:
        write_value(occlusions, ~field.valid)
    return {
        "size": field.valid.shape[::-1],
        "disparities": [field.disparity.min(), field.disparity.max()],
        "occluded": 1 - field.valid.mean(),
        "method": field.method,
    }
