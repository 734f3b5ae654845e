"""``nearkin crf``."""

from pathlib import Path
from typing import Any

import numpy as np

import nearkin as nk
from nearkin.io.files import refuse_overwriting
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.kinds.crf_inputs import read_labels
from nearkin.kinds.mrf import SolverChoice
from nearkin.pipeline.outputs import write_value
from nearkin_plugins.kernels.pixel_files import read_pixels


def crf(
    image: Path,
    /,
    *,
    out: Path,
    labels: Path | None = None,
    probabilities: Path | None = None,
    logits: Path | None = None,
    unary: Path | None = None,
    label_axis: int | None = None,
    confidence: float = 0.7,
    unknown: int | None = None,
    smooth_sigma: float = 3.0,
    smooth_weight: float = 3.0,
    space_sigma: float = 80.0,
    color_sigma: float | None = None,
    color_weight: float = 10.0,
    iterations: int | None = None,
    method: SolverChoice = "auto",
    context: nk.Context,
) -> dict[str, object]:
    """Snap rough labels or a network's scores to a photo's edges.

    Parameters
    ----------
    image
        The photo.
    out
        A .npy file of labels, or a picture: in the painted colours, as a mask for two labels, or
        else with each label as its own grey level.
    labels
        Rough labels: a mask, a map of integers, or painted colours with black for unknown.
    probabilities
        A .npy file of probabilities, or a grey picture of the probability of label 1.
    logits
        A .npy file of logits.
    unary
        A .npy file of costs.
    label_axis
        The scores' axis of labels, if their shape leaves it in doubt.
    confidence
        How likely a rough label is to be right.
    unknown
        The value that means unknown in a map of integers.
    smooth_sigma
        The reach of the kernel on position alone, in pixels.
    smooth_weight
        Its weight.
    space_sigma
        The reach of the kernel on position and colour, in pixels.
    color_sigma
        Its reach in colour. By default 13 where white is 255.
    color_weight
        Its weight.
    iterations
        The most rounds; 5 by default.
    method
        The solver.
    """
    paths = {"labels": labels, "probabilities": probabilities, "logits": logits, "unary": unary}
    refuse_overwriting([out], [image, *filter(None, paths.values())])
    given: dict[str, Any] = {name: read_pixels(path) for name, path in paths.items() if path}
    if len(given) != 1:
        raise nk.InputError("give exactly one of --labels, --probabilities, --logits and --unary")
    model = nk.DenseCRF.from_image(
        read_pixels(image),
        label_axis=label_axis,
        confidence=confidence,
        unknown=unknown,
        smooth_sigma=smooth_sigma,
        smooth_weight=smooth_weight,
        space_sigma=space_sigma,
        color_sigma=color_sigma,
        color_weight=color_weight,
        **given,
    )
    result = nk.infer(model, iterations=iterations, method=method, context=context)
    written = result.labels
    if out.suffix.lower() in PHOTO_SUFFIXES:
        palette = read_labels(given["labels"])[1] if labels else None
        if palette is None:
            palette = np.arange(model.label_count) * (255 if model.label_count == 2 else 1)
        written = palette.astype(np.min_scalar_type(palette.max())).take(written, 0, mode="clip")
    write_value(out, written)
    counts = np.bincount(result.labels.ravel(), minlength=model.label_count)
    return {"out": str(out), "pixels": counts, "iterations": result.iterations}
