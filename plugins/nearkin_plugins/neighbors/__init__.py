"""Any nearkin index as a scikit-learn neighbours transformer."""

import nearkin as nk


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer ``NeighborsTransformer``."""
    run = f"{__name__}.transformer:NeighborsTransformer"
    summary = "A neighbour graph for scikit-learn."
    return [nk.Type("NeighborsTransformer", run, summary=summary, requires="sklearn")]
