"""Exact inference: two sweeps of messages on a forest, and bucket elimination at low width."""

import nearkin as nk


@nk.hookimpl
def nearkin_mrf_solvers() -> list[nk.Method]:
    """Offer ``exact``."""
    return [
        nk.Method(
            "exact",
            "nearkin_plugins.elimination.solver:solve",
            accepts="nearkin_plugins.kernels.mrf:takes_mrf",
            suits="nearkin_plugins.elimination.solver:suits",
            summary="The true optimum and marginals, for chains, trees and low width.",
        )
    ]
