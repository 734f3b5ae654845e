"""The default graph matcher: simulated annealing on assignments, from RRWM's answer and afresh."""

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
        The matcher whose answer is the first start, for points and graphs.
    """

    effort: float = attrs.field(default=1.0, validator=[ge(0), le(1e9)])
    start: Annotated[nk.Choice, nk.Role("graph_matchers")] = "rrwm"


@nk.hookimpl
def nearkin_graph_matchers() -> list[nk.Method]:
    """Offer the matcher."""
    summary = "Simulated annealing, from RRWM's answer and afresh: the best objectives."
    return [nk.Method("anneal", f"{__name__}.trials:solve", Anneal, summary=summary, suits=1)]
