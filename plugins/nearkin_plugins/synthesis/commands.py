"""``nearkin inpaint``, ``nearkin retarget`` and ``nearkin morph``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.files import refuse_overwriting, replacing
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.io.images import to_dtype, white_level
from nearkin.kinds.fields import FieldSolverChoice
from nearkin.pipeline.outputs import ITEM, write_value
from nearkin_plugins.synthesis import inpainting, morphing, retargeting

_ANIMATIONS = {".gif": "GIF", ".png": "PNG", ".webp": "WEBP"}


def _check_output(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, a name that is an input or cannot take pixels."""
    if out.suffix.lower() not in {*PHOTO_SUFFIXES, ".npy"} or out.is_dir():
        raise nk.InputError(f"cannot write {out}; wanted a name such as result.png or result.npy")
    refuse_overwriting([out], filter(None, inputs))


def _report(out: Path, image: Array) -> dict[str, Any]:
    return {"wrote": str(out), "width": image.shape[1], "height": image.shape[0]}


def inpaint(
    image: Path,
    mask: Path,
    /,
    *,
    out: Path,
    source: Path | None = None,
    grow: int = 0,
    patch_size: int = 7,
    method: FieldSolverChoice = "auto",
    context: nk.Context,
) -> dict[str, Any]:
    """Fill holes in a photo from the rest of it.

    Parameters
    ----------
    image
        The photo.
    mask
        A picture of the same size, white or painted over the holes.
    out
        Where to write the result, with the photo's colour profile and EXIF.
    source
        A mask of the region to copy from. By default it is around each hole.
    grow
        Widen the holes by this many pixels.
    patch_size
        The side of a patch; odd.
    method
        The field solver.
    """
    _check_output(out, (image, mask, source))
    filled = inpainting.inpaint(
        image, mask, source=source, grow=grow, patch_size=patch_size, method=method, context=context
    )
    write_value(out, filled, image)
    return _report(out, filled)


def retarget(
    image: Path,
    /,
    *,
    out: Path,
    width: int | None = None,
    height: int | None = None,
    protect: Path | None = None,
    remove: Path | None = None,
    patch_size: int = 7,
    method: FieldSolverChoice = "auto",
    context: nk.Context,
) -> dict[str, Any]:
    """Change a photo's shape without squeezing what it shows.

    Parameters
    ----------
    image
        The photo.
    out
        Where to write the result, with the photo's colour profile and EXIF.
    width
        The new width; by default the old.
    height
        The new height; by default the old.
    protect
        A mask of what must appear unchanged.
    remove
        A mask of what must not appear.
    patch_size
        The side of a patch; odd.
    method
        The field solver.
    """
    _check_output(out, (image, protect, remove))
    result = retargeting.retarget(
        image,
        width=width,
        height=height,
        protect=protect,
        remove=remove,
        patch_size=patch_size,
        method=method,
        context=context,
    )
    write_value(out, result, image)
    return _report(out, result)


def morph(
    a: Path,
    b: Path,
    /,
    *,
    out: Path,
    frames: int = 24,
    rate: float = 12.0,
    patch_size: int = 7,
    method: FieldSolverChoice = "auto",
    context: nk.Context,
) -> dict[str, Any]:
    """Make the frames between two photos.

    Parameters
    ----------
    a
        The first photo, which sets the size.
    b
        The last photo.
    out
        An animated .webp, .gif or .png; or a file for each frame, as in frames/{name}.png.
    frames
        How many, with both ends.
    rate
        Frames a second, in an animation.
    patch_size
        The side of a patch; odd.
    method
        The field solver.
    """
    is_series = ITEM in str(out)
    if not is_series and out.suffix.lower() not in _ANIMATIONS:
        raise nk.InputError(f"out is {out}; wanted .webp, .gif or .png, or {ITEM} in the name")
    if not 0.1 <= rate <= 100:
        raise nk.InputError(f"rate is {rate}; wanted 0.1 to 100")
    _check_output(out, (a, b))
    made = morphing.morph(
        a, b, frames=frames, patch_size=patch_size, method=method, context=context
    )
    paths = [Path(str(out).replace(ITEM, name)) for name in made.names]
    refuse_overwriting(paths, [a, b])
    if is_series:
        context.map(lambda n: write_value(paths[n], made[n], a), range(len(made)), "Writing")
    else:
        # One white for all frames, or a dark one would be brightened and the animation flash.
        gain = np.float32(255 / max(map(white_level, made)))
        first, *rest = (Image.fromarray(to_dtype(frame * gain, np.uint8)) for frame in made)
        timing = {"duration": round(1000 / rate), "loop": 0, "quality": 90}
        with replacing(out) as scratch:
            kind = _ANIMATIONS[out.suffix.lower()]
            first.save(scratch, kind, save_all=True, append_images=rest, **timing)
    return {**_report(out, made[0]), "frames": len(made)}
