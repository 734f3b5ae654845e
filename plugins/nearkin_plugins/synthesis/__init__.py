"""New pictures from the patches of old ones: inpainting, retargeting and morphing.

All three run one loop (``loop.py``), from a coarse scale to a fine one: match each patch of a
canvas in some examples, by any field solver, and let the matches vote on the canvas's pixels
(``voting.py``). The loop sees four bytes a pixel, colour and texture (``levels.py``). The result is
then drawn from the photo's own pixels, and its seams are levelled (``seams.py``).
"""

import nearkin as nk

_JOBS = {
    "inpaint": ("inpainting", "Fill holes in a photo from the rest of it."),
    "retarget": ("retargeting", "Change a photo's shape without squeezing what it shows."),
    "morph": ("morphing", "Make the frames between two photos."),
}


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer the three edits, and the vote behind ``Field.reconstruct``."""
    steps = {**_JOBS, "reconstruct": ("voting", "Rebuild an image from its matches in another.")}
    return [
        nk.Step(name, f"{__name__}.{module}:{name}", summary=summary)
        for name, (module, summary) in steps.items()
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer a command for each edit."""
    return [
        nk.Command(name, f"{__name__}.commands:{name}", summary=summary)
        for name, (_, summary) in _JOBS.items()
    ]
