"""SURF (Bay et al. 2008), through mahotas."""

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Surf:
    """Options of ``surf``.

    Parameters
    ----------
    max_features
        Keep only this many keypoints, the strongest.
    threshold
        The least determinant of the Hessian, with white at 255.
    """

    max_features: int = attrs.field(default=2000, validator=[ge(1), le(1 << 24)])
    threshold: float = attrs.field(default=0.1, validator=[ge(0), le(1e12)])


@nk.hookimpl
def nearkin_extractors() -> list[nk.Method]:
    """Offer ``surf``."""
    summary = "SURF keypoints with 64 floats, by mahotas."
    run = f"{__name__}.extractor:extract"
    return [nk.Method("surf", run, Surf, summary=summary, requires="mahotas")]
