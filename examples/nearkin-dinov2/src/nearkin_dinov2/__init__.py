"""A neural extractor: SIFT's keypoints, described by DINOv2 (Oquab et al. 2023).

This module stays light. PyTorch is imported, and the weights are loaded, on first use.
"""

import attrs

import nearkin as nk

NEARKIN_API_VERSION = 1


@attrs.frozen
class DinoV2:
    """Options of ``dinov2``.

    Parameters
    ----------
    size
        The longer side of the image that the network sees, at most.
    """

    size: int = attrs.field(default=700, validator=attrs.validators.ge(14))


@nk.hookimpl
def nearkin_extractors() -> list[nk.Method]:
    return [
        nk.Method(
            "dinov2",
            run="nearkin_dinov2.extractor:extract",
            options=DinoV2,
            summary="SIFT's keypoints, described by facebook/dinov2-small.",
            setup="nearkin_dinov2.extractor:load_weights",
            # PyTorch has one thread count for the whole process, and its sums depend on it.
            thread_safe=False,
            deterministic=False,
        )
    ]
