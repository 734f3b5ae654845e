"""The mean of a photo's descriptors: the encoder for an embedding, which is a single one."""

from typing import Annotated

import attrs

import nearkin as nk


@attrs.frozen
class Mean:
    """Options of ``mean``.

    Parameters
    ----------
    index
        The index that the vectors are searched through; by default an exact one.
    """

    index: Annotated[nk.Choice, nk.Role("index_builders")] = "auto"


@nk.hookimpl
def nearkin_encoders() -> list[nk.Method]:
    """Offer ``mean``."""
    summary = "The mean descriptor, compared by cosine; for neural embeddings."
    return [nk.Method("mean", f"{__name__}.encoder:train", Mean, summary=summary)]
