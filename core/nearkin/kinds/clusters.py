"""Clusterers: from vectors to the centroids that stand for them."""

import functools
from typing import Annotated, Any

import attrs
from numpy.typing import ArrayLike

from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.kinds.index.index import Index, build_index
from nearkin.kinds.index.vectors import Metric, as_metric, as_vectors
from nearkin.options import convert
from nearkin.progress import Progress
from nearkin.record import Record

ClustererChoice = Annotated[Choice, Role("clusterers")]


@attrs.frozen(eq=False, repr=False)
class ClusterProblem(Record):
    """Vectors to cluster.

    Attributes
    ----------
    vectors
        (n, dimension), as in an :class:`IndexProblem`: perhaps memory-mapped, and n may be 0.
    count
        The centroids to give. It is at most n, and 0 only if n is.
    metric
        Under ``"hamming"``, the vectors are packed bits, and so must the centroids be.
    """

    vectors: Array
    count: int
    metric: Metric = "l2"


@attrs.frozen(eq=False, repr=False)
class Clustering(Record):
    """Centroids, and the way to assign vectors to them.

    Attributes
    ----------
    centroids
        (count, dimension): packed bits under hamming, float64 for float64 vectors, else float32.
    method
        The clusterer that ran.
    """

    centroids: Array
    metric: Metric = attrs.field(default="l2", converter=as_metric)
    method: str = ""

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "centroids", as_vectors(self.centroids, "centroids", self.metric))
        Record.__attrs_post_init__(self)

    @functools.cached_property
    def index(self) -> Index:
        """An exact index of the centroids, for distances or for several clusters a vector."""
        return build_index(self.centroids, self.metric)

    def assign(
        self,
        vectors: ArrayLike,
        *,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
    ) -> Array:
        """Return the nearest centroid to each of (n, dimension) vectors, as int64 (n,)."""
        context = Context.of(context, None, threads, progress)
        return self.index.search(vectors, 1, context=context).indices[:, 0]

    def save(self, path: PathLike) -> None:
        """Write the clustering to one file, for :func:`nearkin.load`."""
        facts = {"metric": self.metric, "method": self.method}
        saved.write(path, "Clustering", {"centroids": self.centroids}, facts)

    @classmethod
    def restore(cls, contents: saved.Saved) -> "Clustering":
        """Return the clustering that a saved file holds."""
        return cls(contents.arrays["centroids"], **contents.metadata)


def kmeans(
    vectors: ArrayLike,
    count: int,
    *,
    metric: Metric = "l2",
    method: ClustererChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Clustering:
    """Find centroids that lie near the vectors.

    Parameters
    ----------
    vectors
        (n, dimension). A memory-mapped array is read in batches, and never copied whole.
    count
        The number of centroids. With fewer vectors than that, there is one for each.
    metric
        ``"l2"``, ``"cosine"`` (for centroids of length 1) or ``"hamming"``.
    **options
        The method's own, such as ``iterations``.

    Examples
    --------
    >>> clustering = kmeans([[0, 0], [0, 2], [9, 9]], 2, iterations=5)
    >>> clustering.centroids[clustering.assign([[1, 1]])]
    array([[0., 1.]], dtype=float32)
    """
    context = Context.of(context, seed, threads, progress)
    metric = as_metric(metric)
    array = as_vectors(vectors, "vectors", metric)
    wanted = convert(count, int, "count")
    if wanted < 1:
        raise InputError(f"count is {count}; wanted 1 or more")
    problem = ClusterProblem(array, min(wanted, len(array)), metric)
    clusterer = dispatch.select("clusterers", method, problem, options)
    return clusterer.run(problem, context, Clustering).replace(metric=metric, method=clusterer.name)


def assign_clusters(
    clustering: Clustering, vectors: ArrayLike, *, context: Context | None = None
) -> Array:
    """Return the nearest centroid to each vector: :meth:`Clustering.assign`, for pipelines."""
    return clustering.assign(vectors, context=context)
