"""``nearkin match``."""

from pathlib import Path
from typing import Any

import nearkin as nk
from nearkin.io.files import refuse_overwriting
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.io.tables import read_matrix
from nearkin.kinds.features import ExtractorChoice
from nearkin.kinds.geometry import VerifierChoice
from nearkin.kinds.matches import MatcherChoice
from nearkin.pipeline.outputs import write_value
from nearkin_plugins.two_view.job import match_images


def match(
    a: Path,
    b: Path,
    /,
    *,
    out: list[Path] | None = None,
    model: str = "fundamental",
    camera: list[Path] | None = None,
    extractor: ExtractorChoice = "auto",
    matcher: MatcherChoice = "auto",
    verifier: VerifierChoice = "auto",
    context: nk.Context,
) -> dict[str, Any]:
    """Find the points that two photos share, and the geometry between them.

    Parameters
    ----------
    a
        The first photo.
    b
        The second photo.
    out
        A picture of the matches, or a .json file of their points. It can be repeated.
    model
        fundamental, homography, essential, rigid, similarity, affine, or deformable (if bent).
    camera
        For essential: a text file of the 3x3 intrinsic matrix. Repeat it if the second differs.
    extractor
        What finds the keypoints.
    matcher
        What pairs them.
    verifier
        What fits the model.
    """
    refuse_overwriting(out or [], [a, b, *(camera or [])])
    for path in out or []:
        if path.suffix.lower() not in (*PHOTO_SUFFIXES, ".json"):
            raise nk.InputError(f"{path} must be a picture, such as .png, or .json")
    cameras = [read_matrix(path, 3, 3) for path in camera or []]
    result = match_images(
        a,
        b,
        model,
        cameras=(cameras * 2 if len(cameras) == 1 else cameras) or None,
        extractor=extractor,
        matcher=matcher,
        verifier=verifier,
        context=context,
    )
    for path in out or []:
        write_value(path, result)
    pose = {name: getattr(result.geometry, name) for name in ("rotation", "translation")}
    return {
        "result": "no match" if result.matrix is None else "match",
        "keypoints": [len(side or ()) for side in (result.matches.a, result.matches.b)],
        "matches": len(result.matches),
        "inliers": len(result),
        "model": result.model,
        "matrix": result.matrix,
        **{name: value for name, value in pose.items() if value is not None},
        **result.methods,
    }
