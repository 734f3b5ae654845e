"""Descriptor matching by the ratio test (Lowe 2004) and the mutual check, on any index."""

from typing import Annotated, Any

import attrs
from attrs.validators import gt, le, optional

import nearkin as nk

_SHARE: Any = optional([gt(0), le(1)])


@attrs.frozen
class Ratio:
    """Options of ``ratio``.

    Parameters
    ----------
    ratio
        The nearest distance must be under this share of the second nearest. None skips the test.
    mutual
        Keep a pair only if each descriptor is the other's nearest.
    index
        The index that finds the neighbours; by default an exact one.
    recall
        The recall to tune the index to, for approximate matching.
    """

    ratio: float | None = attrs.field(default=0.8, validator=_SHARE)
    mutual: bool = True
    index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"
    recall: float | None = attrs.field(default=None, validator=_SHARE)


@nk.hookimpl
def nearkin_matchers() -> list[nk.Method]:
    """Offer ``ratio``."""
    summary = "Nearest descriptors, with the ratio test and the mutual check."
    return [nk.Method("ratio", f"{__name__}.matcher:match", Ratio, summary=summary, suits=1)]
