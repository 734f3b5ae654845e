"""Projection to fewer dimensions, as steps. The code is in ``kernels``, since others share it."""

import nearkin as nk

_CODE = "nearkin_plugins.kernels.projection"


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer fitting and applying."""
    return [
        nk.Step("fit_projection", f"{_CODE}:fit_projection", summary="Find PCA or random axes."),
        nk.Step("project", f"{_CODE}:project", summary="Map vectors to fewer dimensions."),
    ]


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the map, which can be saved."""
    return [nk.Type("Projection", f"{_CODE}:Projection", summary="A map to fewer dimensions.")]
