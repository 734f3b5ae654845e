"""The default graph matcher: many short runs of simulated annealing, bred from one another."""

from typing import Annotated

import attrs
from attrs.validators import ge, le

import nearkin as nk


@attrs.frozen
class Anneal:
    """Options of ``anneal``.

    Parameters
    ----------
    effort
        Multiplies the work that is done before stopping. At 0, the start is only improved until no
        single move helps.
    start
        The matcher whose answer is the first start. By default, a few rounds of rrwm, or of ipfp
        for quadratic assignment; small problems need none.
    """

    effort: float = attrs.field(default=1.0, validator=[ge(0), le(1e9)])
    start: Annotated[nk.Choice, nk.Role("graph_matchers")] = "auto"


@nk.hookimpl
def nearkin_graph_matchers() -> list[nk.Method]:
    """Offer the matcher."""
    summary = "RRWM, then many short runs of simulated annealing: the best objectives."
    return [nk.Method("anneal", f"{__name__}.breeding:solve", Anneal, summary=summary, suits=1)]
