"""The true patch field, by trying every allowed match."""

import nearkin as nk


@nk.hookimpl
def nearkin_field_solvers() -> list[nk.Method]:
    """Offer the exact solver."""
    return [
        nk.Method(
            "exact",
            f"{__name__}.solver:solve",
            summary="The true field, for small images or short search ranges.",
            accepts=f"{__name__}.solver:accepts",
            suits=f"{__name__}.solver:suits",
        )
    ]
