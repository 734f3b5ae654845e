"""Pictorial structures, as Kumar and Torr (ECCV 2006) use them to recognise objects.

The sites of an MRF are an object's parts, and its labels are the poses at which a photo looks like
them (``appearance``). Every two parts are joined by a robust truncated cost, which lists the pairs
of poses that stand as they did in the example (``layout``).
"""

import nearkin as nk


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the model and its result."""
    return [
        nk.Type("PartModel", f"{__name__}.model:PartModel", summary="An object, as its parts."),
        nk.Type(
            "Detection", f"{__name__}.detection:Detection", summary="An object's parts, found."
        ),
    ]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer making a model, and using it."""
    return [
        nk.Step("part_model", f"{__name__}.model:PartModel", summary="Learn an object's parts."),
        nk.Step("find_parts", f"{__name__}.model:find_parts", summary="Find an object's parts."),
    ]
