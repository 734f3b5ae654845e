"""Bag of features (Sivic and Zisserman 2003): TF-IDF weights of words, in an inverted file."""

from typing import Annotated, Literal

import attrs
from attrs.validators import ge, le, optional

import nearkin as nk


@attrs.frozen
class BagOfFeatures:
    """Options of ``bof``.

    Parameters
    ----------
    words
        The size of the vocabulary. By default it grows with the collection, up to 65,536.
    similarity
        How to compare two photos' weights. The cosine is of weights of length 1; the others are
        of weights that sum to 1, on which 1 - L1 / 2 equals the intersection.
    word_index
        The index that finds a descriptor's words; by default an exact one.
    """

    words: int | None = attrs.field(default=None, validator=optional([ge(1), le(1 << 22)]))
    similarity: Literal["cosine", "l1", "intersection", "chi2"] = "l1"
    word_index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"


@nk.hookimpl
def nearkin_encoders() -> list[nk.Method]:
    """Offer ``bof``."""
    summary = "A TF-IDF histogram of visual words."
    return [nk.Method("bof", f"{__name__}.encoder:train", BagOfFeatures, summary=summary)]
