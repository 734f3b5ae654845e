"""Another way to search nearkin's kd-forest: by votes (Hyvönen et al. 2016).

It brings no builder. It names the layout that it reads, and works on any index in that layout,
even one that was saved before this package was installed.
"""

import attrs
from attrs.validators import ge

import nearkin as nk

NEARKIN_API_VERSION = 1


@attrs.frozen
class Voting:
    """Each tree votes for the rows in the query's cell, and those with enough votes are measured.

    Parameters
    ----------
    votes
        The votes that a row needs. Fewer will do if that leaves under 2k rows.
    climb
        A cell is the subtree this many levels above the query's leaf.
    """

    votes: int = attrs.field(default=2, validator=ge(1))
    climb: int = attrs.field(default=2, validator=ge(0))


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    return [
        nk.Searcher(
            "voting",
            run="nearkin_forest_searcher.voting:search",
            options=Voting,
            summary="Measures the rows that share the query's cell in several trees.",
            layouts=("kdforest/1",),
            settings="nearkin_forest_searcher.voting:settings",
        )
    ]
