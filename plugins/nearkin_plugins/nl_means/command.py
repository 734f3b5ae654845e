"""``nearkin nl-means``."""

from pathlib import Path

import nearkin as nk
from nearkin.io.files import refuse_overwriting
from nearkin.kinds.filters import FilterChoice
from nearkin.pipeline.outputs import write_value
from nearkin_plugins.kernels.pixel_files import read_pixels
from nearkin_plugins.nl_means import job


def nl_means(
    image: Path,
    /,
    *,
    out: Path,
    sigma: float | None = None,
    strength: float = 1.0,
    patch_size: int = 5,
    search_size: int = 11,
    components: int = 6,
    method: FilterChoice = "auto",
    context: nk.Context,
) -> dict[str, object]:
    """Remove a photo's noise by non-local means.

    Parameters
    ----------
    image
        A picture or a .npy file.
    out
        Where the result goes; a picture or a .npy file.
    sigma
        The noise's standard deviation, in the image's own units. By default it is estimated.
    strength
        Over 1 smooths more, and under 1 keeps more detail.
    patch_size
        The side of a patch; odd.
    search_size
        The side of the window in which patches are compared; odd.
    components
        How many principal components of a patch a filter gets.
    method
        A filter to run over those components. By default, whole patches are compared.
    """
    refuse_overwriting([out], [image])
    pixels = read_pixels(image)
    result = job.nl_means(
        pixels,
        sigma,
        strength=strength,
        patch_size=patch_size,
        search_size=search_size,
        components=components,
        method=method,
        context=context,
    )
    write_value(out, result, image)
    return {"out": str(out), "sigma": sigma or job.estimate_noise(pixels)}
