"""Steps that any pipeline may need, and the core's own types for ``nearkin.load``."""

import nearkin as nk


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer the steps that read files and make lists."""
    steps = [
        ("load", "nearkin:load", "Open a saved object."),
        ("read_image", f"{__name__}.steps:read_image", "Read a photo's pixels."),
        ("list_photos", f"{__name__}.steps:list_photos", "List the photos in a folder."),
        ("pair_up", f"{__name__}.steps:pair_up", "Make pairs of a list's items."),
    ]
    return [nk.Step(name, run, summary=summary, cacheable=False) for name, run, summary in steps]


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the types that can be saved."""
    return [
        nk.Type("Features", "nearkin:Features", summary="An image's keypoints."),
        nk.Type("Index", "nearkin:Index", summary="Vectors made searchable."),
    ]
