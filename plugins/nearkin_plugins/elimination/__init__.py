"""Exact inference: two sweeps of messages on a forest, and bucket elimination at low width."""

import nearkin as nk

_CHEAP_TERMS = 6000


def may_be_forest(model: "nk.MRF") -> bool:
    """Return whether a model has too few links to be sure of a cycle."""
    links = len(model.edges) + sum(len(factor.sites) - 1 for factor in model.factors)
    return links < max(len(model.unary), 1)


def has_few_terms(model: "nk.MRF") -> bool:
    """Return whether elimination, which handles each term in Python, might be quick."""
    return len(model.unary) + len(model.edges) + len(model.factors) <= _CHEAP_TERMS


def _suits(problem: "nk.InferenceProblem") -> float:
    """Come first where an exact answer is cheap. Most large models are ruled out by their sizes."""
    model = problem.model
    assert isinstance(model, nk.MRF)
    if not (may_be_forest(model) or has_few_terms(model)):
        return 0
    from nearkin_plugins.elimination.planning import is_cheap

    return 10 * is_cheap(problem)


@nk.hookimpl
def nearkin_mrf_solvers() -> list[nk.Method]:
    """Offer ``exact``."""
    return [
        nk.Method(
            "exact",
            "nearkin_plugins.elimination.solver:solve",
            accepts="nearkin_plugins.kernels.mrf:takes_mrf",
            suits=_suits,
            summary="The true optimum and marginals, for chains, trees and low width.",
        )
    ]
