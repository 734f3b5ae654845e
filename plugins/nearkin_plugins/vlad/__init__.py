"""VLAD (Jégou et al. 2010): each word's sum of residuals, joined into one vector.

Each word's sum gets length 1 (Arandjelović and Zisserman 2013). The vector is then reduced and
whitened by PCA (Jégou and Chum 2012), if there are enough photos to learn that from.
"""

from typing import Annotated, Any

import attrs
from attrs.validators import ge, le, optional

import nearkin as nk

_AXES: Any = optional([ge(1), le(4096)])


@attrs.frozen
class Vlad:
    """Options of ``vlad``.

    Parameters
    ----------
    words
        The size of the vocabulary.
    dimension
        The length of the vector after PCA, or None for no PCA. It is skipped unless the sample has
        twice as many photos.
    whiten
        Give each principal axis the same variance.
    power
        Each value is raised to this power, keeping its sign, before the words are normalised.
    index
        The index that the vectors are searched through; by default an exact one.
    """

    words: int = attrs.field(default=64, validator=[ge(1), le(4096)])
    dimension: int | None = attrs.field(default=256, validator=_AXES)
    whiten: bool = True
    power: float = attrs.field(default=0.5, validator=[ge(0.01), le(1)])
    index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"


@nk.hookimpl
def nearkin_encoders() -> list[nk.Method]:
    """Offer ``vlad``."""
    summary = "One short vector a photo, searched through any index."
    return [nk.Method("vlad", f"{__name__}.encoder:train", Vlad, summary=summary)]
