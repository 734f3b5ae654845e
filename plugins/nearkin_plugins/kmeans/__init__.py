"""k-means: Lloyd's rounds on a growing sample, from k-means++ seeds."""

from typing import Any

import attrs

import nearkin as nk


@attrs.frozen
class KMeans:
    """The options of ``kmeans``.

    Parameters
    ----------
    iterations
        Rounds of assigning and averaging. The early ones use part of the sample.
    sample
        Vectors to train on, for each centroid.
    """

    iterations: int = attrs.field(default=10, validator=attrs.validators.ge(1))
    sample: int = attrs.field(default=256, validator=attrs.validators.ge(1))


def _accepts(problem: Any) -> bool | str:
    known = problem.metric in ("l2", "cosine", "hamming")
    return known or f"it takes l2, cosine or hamming, not {problem.metric}"


@nk.hookimpl
def nearkin_clusterers() -> list[nk.Method]:
    """Offer k-means."""
    summary = "Lloyd's algorithm on a growing sample; spherical for cosine, by majority for bits."
    run = f"{__name__}.lloyd:cluster"
    return [nk.Method("kmeans", run, KMeans, summary=summary, accepts=_accepts, suits=1)]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer clustering to pipelines."""
    kind = "nearkin.kinds.clusters"
    return [
        nk.Step("kmeans", f"{kind}:kmeans", summary="Find centroids of vectors."),
        nk.Step("assign_clusters", f"{kind}:assign_clusters", summary="Label vectors by centroid."),
    ]


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the result, which can be saved."""
    return [nk.Type("Clustering", "nearkin:Clustering", summary="Centroids of vectors.")]
