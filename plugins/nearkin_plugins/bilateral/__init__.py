"""The bilateral filter (Tomasi and Manduchi 1998), plain and joint, and joint upsampling."""

import nearkin as nk


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer ``bilateral``."""
    return [nk.Step("bilateral", f"{__name__}.job:bilateral", summary="Smooth, but keep edges.")]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin bilateral``."""
    summary = "Smooth a photo but keep its edges, or enlarge a map along a photo's edges."
    return [nk.Command("bilateral", f"{__name__}.command:bilateral", summary=summary)]
