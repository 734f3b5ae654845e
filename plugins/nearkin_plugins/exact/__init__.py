"""Exact search: every query against every vector."""

import nearkin as nk

LAYOUT = "flat/1"
_CODE = "nearkin_plugins.exact.flat"


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    """Offer the builder that keeps the vectors as they are."""
    return [
        nk.Builder(
            "exact",
            f"{_CODE}:build",
            summary="The vectors as they are, for a scan that finds the true neighbours.",
            suits=1,
            exact=True,
            vectors=f"{_CODE}:vectors",
            validate=f"{_CODE}:validate",
            layouts=(LAYOUT,),
        )
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    """Offer the scan."""
    summary = "Compares each query with every vector."
    return [
        nk.Searcher(
            "scan",
            f"{_CODE}:search",
            summary=summary,
            suits=1,
            layouts=(LAYOUT,),
            derived_bytes=f"{_CODE}:derived_bytes",
        )
    ]
