"""Product quantisation (Jégou, Douze and Schmid 2011), alone or in inverted lists.

A vector is stored as the list of its nearest centroid and, for what is left over, one byte in each
of a few subspaces. A query tables its product with every codeword once, and then a distance costs
one look-up a byte. With 4-bit codes, a byte names the sum of two codewords out of 16 each, whose
tables fit in vector registers (fast-scan: André, Kermarrec and Le Scouarnec 2015).

``model.py`` describes the layout, ``training.py`` learns it, and ``build.py`` fills it.
"""

from typing import Any, Literal

import attrs

import nearkin as nk

LAYOUT = "pq/1"
MOST_CODE_BYTES = 4096

_LARGE_FILE = 1 << 33


def _between(low: float, high: float) -> Any:
    return attrs.validators.optional([attrs.validators.ge(low), attrs.validators.le(high)])


@attrs.frozen
class PQ:
    """Short codes, all of which each query scans.

    Parameters
    ----------
    code_bytes
        The size of a vector's code. By default, a byte for every 8 columns, and at least 8.
    bits
        8 ranks a little better. 4 scans faster, several times so without AVX-512.
    rerank
        Keep the vectors, to give the best candidates their true distances. A file mapped
        read-only stays on disk. By default, only if a recall is stated.
    rotate
        Learn the axes that code best (Ge, He, Ke and Sun 2013). By default, up to 1,024 columns.
    anisotropy
        Under dot, how many times more an error along a vector counts than one across it (Guo and
        others 2020). 1 turns that off. By default, it grows with the dimension.
    """

    code_bytes: int | None = attrs.field(default=None, validator=_between(1, MOST_CODE_BYTES))
    bits: Literal[4, 8] = 4
    rerank: bool | None = None
    rotate: bool | None = None
    anisotropy: float | None = attrs.field(default=None, validator=_between(1, 1000))


@attrs.frozen
class IVFPQ(PQ):
    """Short codes in lists, of which each query scans the nearest few.

    Parameters
    ----------
    lists
        How many lists. By default, twice the square root of the count.
    """

    lists: int | None = attrs.field(default=None, validator=_between(1, 1 << 20))


IVFPQ.__doc__ = (IVFPQ.__doc__ or "").rstrip() + (PQ.__doc__ or "").partition("-" * 10)[2]


@attrs.frozen
class LookUp:
    """Estimate distances from tables, and re-rank the best if the index holds the vectors.

    Parameters
    ----------
    probes
        How many lists to scan. By default, the square root of their number, and at least 8.
    shortlist
        How many candidates to re-rank for each neighbour wanted. 0 gives the estimates as they are.
    """

    probes: int | None = attrs.field(default=None, validator=_between(1, 1 << 40))
    shortlist: float = attrs.field(default=10.0, validator=_between(0, 1 << 40))


def _suits(problem: "nk.IndexProblem") -> float:
    # Other indexes are faster, but copy the vectors into memory.
    return 3.75 if problem.recall is not None and problem.vectors.nbytes >= _LARGE_FILE else 0


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    """Offer codes alone, and codes in lists."""
    shared: dict[str, Any] = {
        name: f"{__name__}.build:{name}" for name in ("accepts", "extend", "vectors", "validate")
    }
    return [
        nk.Builder(
            "pq",
            f"{__name__}.build:build",
            PQ,
            summary="A few bytes a vector, scanned in full.",
            layouts=(LAYOUT,),
            streams=True,
            **shared,
        ),
        nk.Builder(
            "ivfpq",
            f"{__name__}.build:build",
            IVFPQ,
            summary="A few bytes a vector, in lists: for more vectors than fit in memory.",
            suits=_suits,
            layouts=(LAYOUT,),
            streams=True,
            **shared,
        ),
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    """Offer the search of both."""
    return [
        nk.Searcher(
            "lookup",
            f"{__name__}.search:search",
            LookUp,
            summary="Adds up distances from tables, and re-ranks the best.",
            suits=1,
            layouts=(LAYOUT,),
            derived_bytes=f"{__name__}.search:derived_bytes",
            settings=f"{__name__}.search:settings",
        )
    ]
