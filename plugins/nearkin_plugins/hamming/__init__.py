"""Hamming embedding with weak geometric consistency (Jégou, Douze and Schmid 2008).

Each keypoint keeps its word, a 64-bit code of where it lies within that word, its angle and its
scale. Keypoints with near codes vote for a change of angle and of scale, and a photo scores by the
votes that agree. Votes are weighted by distance and for bursts as in the same authors' 2009 paper.
"""

from typing import Annotated

import attrs
from attrs.validators import ge, le, optional

import nearkin as nk


@attrs.frozen
class Hamming:
    """Options of ``hamming``.

    Parameters
    ----------
    words
        The size of the vocabulary. By default it grows with the collection, up to 65,536.
    query_words
        The words that each descriptor of a query goes to. More find more, and take longer.
    threshold
        The most bits, of 64, in which matching codes may differ.
    geometry
        Count only the votes that agree on the change of angle and of scale.
    word_index
        The index that finds a descriptor's words; by default an exact one.
    """

    words: int | None = attrs.field(default=None, validator=optional([ge(1), le(1 << 22)]))
    query_words: int = attrs.field(default=3, validator=[ge(1), le(32)])
    threshold: int = attrs.field(default=22, validator=[ge(0), le(64)])
    geometry: bool = True
    word_index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"


@nk.hookimpl
def nearkin_encoders() -> list[nk.Method]:
    """Offer ``hamming``."""
    summary = "A 64-bit code for each keypoint, with weak geometric consistency."
    return [nk.Method("hamming", f"{__name__}.encoder:train", Hamming, summary=summary)]
