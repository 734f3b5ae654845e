"""ORB (Rublee et al. 2011), through OpenCV."""

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Orb:
    """Options of ``orb``.

    Parameters
    ----------
    max_features
        About how many keypoints to keep.
    threshold
        How far a corner must differ from the ring about it, with white at 255.
    """

    max_features: int = attrs.field(default=2000, validator=[ge(1), le(1 << 20)])
    threshold: int = attrs.field(default=20, validator=[ge(1), le(255)])


@nk.hookimpl
def nearkin_extractors() -> list[nk.Method]:
    """Offer ``orb``."""
    summary = "ORB keypoints with 256 bits, by OpenCV."
    run = f"{__name__}.extractor:extract"
    return [nk.Method("orb", run, Orb, summary=summary, requires="cv2")]
