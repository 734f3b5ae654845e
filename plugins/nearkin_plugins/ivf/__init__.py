"""Inverted lists (Sivic and Zisserman 2003), scanned as bytes for a batch of queries at once."""

import attrs

import nearkin as nk

LAYOUT = "ivf/1"
MOST_ROWS = 2**31 - 1
# With fewer rows than this, a full scan is about as fast.
_FEWEST_ROWS = 10_000

_at_least_one = attrs.validators.optional(attrs.validators.ge(1))


@attrs.frozen
class IVF:
    """The options of ``ivf``.

    Parameters
    ----------
    lists
        How many clusters to sort the vectors into. By default, about twice the root of their count.
    axes
        Shortlist on this many principal axes, and re-rank in full. It pays for long vectors whose
        variance lies in few directions.
    """

    lists: int | None = attrs.field(default=None, validator=_at_least_one)
    axes: int | None = attrs.field(default=None, validator=_at_least_one)


@attrs.frozen
class Probe:
    """The options of ``probe``.

    Parameters
    ----------
    probes
        How many lists a query usually scans; one may take from half to twice as many. By default,
        the root of their number, and at least 8.
    shortlist
        For an index with ``axes``: how many candidates to re-rank for each neighbour wanted.
    """

    probes: int | None = attrs.field(default=None, validator=_at_least_one)
    shortlist: int = attrs.field(default=4, validator=attrs.validators.ge(1))


def _accepts(problem: "nk.IndexProblem") -> bool | str:
    return len(problem.vectors) <= MOST_ROWS or f"it holds at most {MOST_ROWS:,} vectors"


def _suits(problem: "nk.IndexProblem") -> float:
    """Above exact search, and below a tree for few columns or short codes for a large file."""
    return 1.5 if problem.recall is not None and len(problem.vectors) >= _FEWEST_ROWS else 0


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    """Offer the lists."""
    code = f"{__name__}.lists"
    return [
        nk.Builder(
            "ivf",
            f"{code}:build",
            IVF,
            summary="The vectors sorted into clusters; the fastest for batches of queries.",
            accepts=_accepts,
            suits=_suits,
            extend=f"{code}:extend",
            vectors=f"{code}:vectors",
            validate=f"{code}:validate",
            layouts=(LAYOUT,),
        )
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    """Offer their search."""
    return [
        nk.Searcher(
            "probe",
            f"{__name__}.search:search",
            Probe,
            summary="Scans the nearest lists, each once for all the queries that probe it.",
            suits=1,
            layouts=(LAYOUT,),
            derived_bytes=f"{__name__}.search:derived_bytes",
            settings=f"{__name__}.search:settings",
        )
    ]
