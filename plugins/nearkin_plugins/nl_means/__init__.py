"""Non-local means (Buades, Coll and Morel 2005): a pixel is a mean of those with like patches."""

import nearkin as nk


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer denoising, and its estimate of the noise."""
    return [
        nk.Step("nl_means", f"{__name__}.job:nl_means", summary="Remove a photo's noise."),
        nk.Step(
            "estimate_noise", f"{__name__}.job:estimate_noise", summary="Measure a photo's noise."
        ),
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin nl-means``."""
    summary = "Remove a photo's noise by non-local means."
    return [nk.Command("nl-means", f"{__name__}.command:nl_means", summary=summary)]
