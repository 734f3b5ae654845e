"""The binary aggregated selective match kernel, ASMK* (Tolias, Avrithis and Jégou 2013).

A photo keeps one 128-bit code for each of its words: the signs of the rotated sum of the residuals
there. Two photos score by how nearly their codes agree, word by word.
"""

from typing import Annotated

import attrs
from attrs.validators import ge, gt, le, lt, optional

import nearkin as nk


@attrs.frozen
class Asmk:
    """Options of ``asmk``.

    Parameters
    ----------
    words
        The size of the vocabulary. By default it grows with the collection, up to 65,536.
    query_words
        The words that each descriptor of a query goes to. More find more, and take longer.
    alpha
        The power of two codes' similarity. Higher favours the best matches.
    threshold
        The least similarity that counts, where unrelated codes have 0 and equal ones 1.
    word_index
        The index that finds a descriptor's words; by default an exact one.
    """

    words: int | None = attrs.field(default=None, validator=optional([ge(1), le(1 << 22)]))
    query_words: int = attrs.field(default=3, validator=[ge(1), le(32)])
    alpha: float = attrs.field(default=3.0, validator=[gt(0), le(32)])
    threshold: float = attrs.field(default=0.1875, validator=[ge(0), lt(1)])
    word_index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"


@nk.hookimpl
def nearkin_encoders() -> list[nk.Method]:
    """Offer ``asmk``, the default encoder."""
    summary = "A 128-bit code for each visual word; the most accurate."
    return [nk.Method("asmk", f"{__name__}.encoder:train", Asmk, summary=summary, suits=1)]
