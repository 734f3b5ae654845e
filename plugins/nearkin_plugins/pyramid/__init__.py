"""The spatial pyramid (Lazebnik, Schmid and Ponce 2006): histograms of words over finer grids."""

from typing import Annotated

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Pyramid:
    """Options of ``pyramid``.

    Parameters
    ----------
    words
        The size of the vocabulary.
    levels
        The grids: 1 is the whole photo, and each further one has twice the rows and columns.
    word_index
        The index that finds a descriptor's words; by default an exact one.
    """

    words: int = attrs.field(default=400, validator=[ge(1), le(1 << 14)])
    levels: int = attrs.field(default=3, validator=[ge(1), le(5)])
    word_index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"


@nk.hookimpl
def nearkin_encoders() -> list[nk.Method]:
    """Offer ``pyramid``."""
    summary = "Histograms of words by place, for kinds of scene; use it with dense_sift."
    return [nk.Method("pyramid", f"{__name__}.encoder:train", Pyramid, summary=summary)]
