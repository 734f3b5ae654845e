"""Sequential tree-reweighted message passing (Kolmogorov, PAMI 2006), and a polish.

TRW-S raises a lower bound, but its beliefs stay tied wherever that bound is loose, and decode
poorly. The polish *hardens* it: round by round, each message carries more of its sender's belief,
on the way from TRW-S to plain belief propagation, so that ties break gradually and consistently.
Small models then have large blocks of sites solved exactly, with the others held still.
"""

import attrs
from attrs.validators import ge

import nearkin as nk


@attrs.frozen
class TRWS:
    """Labels, and a lower bound on the energy.

    Parameters
    ----------
    tolerance
        The bound has settled once a round raises it by less than this fraction of all its rise.
        By default this follows from the model's size, or is tiny if ``iterations`` is given.
    polish
        Whether to go on improving the labels once the bound has settled.
    fixed_point
        Whether grids may use 16-bit messages. They do so only if those hold every cost exactly.
    """

    tolerance: float | None = attrs.field(default=None, validator=attrs.validators.optional(ge(0)))
    polish: bool = True
    fixed_point: bool = True


def _accepts(problem: "nk.InferenceProblem") -> bool | str:
    if not isinstance(problem.model, nk.MRF):
        return "it takes only an MRF"
    return not problem.marginals or "it gives no marginals"


@nk.hookimpl
def nearkin_mrf_solvers() -> list[nk.Method]:
    """Offer ``trws``."""
    return [
        nk.Method(
            "trws",
            "nearkin_plugins.trws.solver:solve",
            TRWS,
            accepts=_accepts,
            suits=2,
            summary="Tree-reweighted message passing: low energies, with a lower bound.",
        )
    ]
