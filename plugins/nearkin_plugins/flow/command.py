"""``nearkin flow``."""

from pathlib import Path

import numpy as np

import nearkin as nk
from nearkin.io.files import refuse_overwriting
from nearkin.kinds.fields import FieldSolverChoice
from nearkin.pipeline.outputs import write_value
from nearkin_plugins.kernels.pixel_files import read_pixels


def flow(
    a: Path,
    b: Path,
    /,
    *,
    out: list[Path] | None = None,
    method: FieldSolverChoice = "auto",
    context: nk.Context,
) -> dict[str, object]:
    """Find the optical flow from one frame to the next.

    Parameters
    ----------
    a
        The first frame; a picture or a .npy file.
    b
        The second frame.
    out
        A .flo or .npy file of the offsets, or a picture of them. It can be repeated.
    method
        The solver.
    """
    refuse_overwriting(out or [], [a, b])
    field = nk.flow(read_pixels(a), read_pixels(b), method=method, context=context)
    for path in out or []:
        write_value(path, field.offsets if path.suffix.lower() == ".npy" else field)
    lengths = np.hypot(field.offsets[..., 0], field.offsets[..., 1])
    count = max(lengths.size, 1)
    return {
        "mean motion": round(float(lengths.sum(dtype=np.float64)) / count, 2),
        "largest motion": round(float(lengths.max(initial=0)), 2),
        "valid": round(np.count_nonzero(field.valid) / count, 3),
        "method": field.method,
    }
