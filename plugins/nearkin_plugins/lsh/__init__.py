"""Locality-sensitive hashing, with several tables and many probes in each (Lv et al. 2007).

A key is a string of bits. Under hamming they are sampled from the vector (Indyk and Motwani 1998).
Under cosine each is the side of a random hyperplane (Charikar 2002). Under l2 each is the parity
of a slot along a Gaussian direction (Datar et al. 2004), so flipping it reaches the next slot.
"""

import attrs
from attrs.validators import ge, le, optional

import nearkin as nk

LAYOUT = "lsh/1"
MOST_BITS = 26
_SHARED = "nearkin_plugins.kernels.candidates"


@attrs.frozen
class Lsh:
    """Hash the vectors into several tables, so that near ones tend to share a bucket.

    Parameters
    ----------
    tables
        More tables find more for the same checks. Each takes about 5 bytes a vector.
    bits
        The length of a key. By default, enough for 4 to 8 vectors a bucket.
    width
        Under l2, the width of a slot. By default, 4 times the usual distance between neighbours.
    """

    tables: int = attrs.field(default=16, validator=[ge(1), le(256)])
    bits: int | None = attrs.field(default=None, validator=optional([ge(1), le(MOST_BITS)]))
    width: float | None = attrs.field(default=None, validator=optional([ge(1e-300), le(1e300)]))


@attrs.frozen
class MultiProbe:
    """Visit the buckets of all tables, the likeliest first, until the budget is spent.

    Parameters
    ----------
    checks
        The vectors to compare with each query; at least 2k are.
    """

    checks: int = attrs.field(default=4096, validator=ge(1))


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    """Offer the hash tables."""
    return [
        nk.Builder(
            "lsh",
            f"{__name__}.tables:build",
            Lsh,
            summary="Locality-sensitive hash tables, at their best on binary descriptors.",
            accepts=f"{__name__}.tables:accepts",
            vectors=f"{_SHARED}:vectors",
            validate=f"{__name__}.tables:validate",
            layouts=(LAYOUT,),
        )
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    """Offer multi-probe search."""
    return [
        nk.Searcher(
            "multi-probe",
            f"{__name__}.probing:search",
            MultiProbe,
            summary="Visits a query's buckets and those next to them, under a budget.",
            suits=1,
            layouts=(LAYOUT,),
            settings=f"{_SHARED}:budgets",
        )
    ]
