"""``nearkin bilateral``."""

from pathlib import Path

import nearkin as nk
from nearkin.io.files import refuse_overwriting
from nearkin.kinds.filters import FilterChoice
from nearkin.pipeline.outputs import write_value
from nearkin_plugins.bilateral import job
from nearkin_plugins.kernels.pixel_files import read_pixels


def bilateral(
    image: Path,
    /,
    *,
    out: Path,
    sigma_space: float | None = None,
    sigma_color: float | None = None,
    guide: Path | None = None,
    volume: bool = False,
    method: FilterChoice = "auto",
    context: nk.Context,
) -> dict[str, object]:
    """Smooth a photo but keep its edges, or enlarge a map along a photo's edges.

    Parameters
    ----------
    image
        A photo, a depth map or a mask; a picture or a .npy file.
    out
        Where the result goes; a picture or a .npy file.
    sigma_space
        In pixels. By default 3, or when enlarging, the size of one of the image's pixels.
    sigma_color
        In the guide's own units. By default an eighth of white.
    guide
        The photo whose edges to keep. If it is larger, the image is enlarged to its size.
    volume
        Read a .npy file of three axes as a volume, not as an image with channels.
    method
        The filter.
    """
    refuse_overwriting([out], [image, guide or image])
    result = job.bilateral(
        read_pixels(image),
        sigma_space,
        sigma_color,
        guide=None if guide is None else read_pixels(guide),
        volume=volume,
        method=method,
        context=context,
    )
    write_value(out, result, image)
    used = sorted(name for kind, name in context.methods if kind == "filters")
    return {"out": str(out), "shape": list(result.shape), "method": ", ".join(used)}
