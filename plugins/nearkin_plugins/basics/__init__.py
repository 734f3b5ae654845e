"""Offers the core's own functions to pipelines, and its own types to ``nearkin.load``."""

import nearkin as nk


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the types that can be saved."""
    return [nk.Type(name, f"nearkin:{name}") for name in ("Features", "Index")]
