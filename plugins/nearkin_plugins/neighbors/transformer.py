"""The transformer, with the conventions of scikit-learn's own ``KNeighborsTransformer``."""

from typing import Any, Literal, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.errors import import_extra
from nearkin.options import convert

import_extra("sklearn", "learn")

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_METRICS: dict[str, Any] = {"euclidean": "l2", "manhattan": "l1", "cityblock": "l1"}


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns samples into a sparse graph of their neighbours, for ``metric="precomputed"``.

    Parameters
    ----------
    n_neighbors
        Neighbours of each sample. In ``"distance"`` mode there is one more, since a fitted sample
        is its own nearest.
    radius
        If given, each sample gets all neighbours this near instead, as DBSCAN needs.
    mode
        Whether entries are distances, or ones.
    metric
        ``"euclidean"``, ``"manhattan"``, ``"cosine"``, or ``"hamming"`` on packed bits.
    method, recall, seed, threads
        As for :func:`nearkin.build_index`.

    Examples
    --------
    >>> NeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [4]]).toarray().tolist()
    [[0.0, 3.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float | None = None,
        mode: Literal["distance", "connectivity"] = "distance",
        metric: str = "euclidean",
        method: nk.Choice = "auto",
        recall: float | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.mode = mode
        self.metric = metric
        self.method = method
        self.recall = recall
        self.seed = seed
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _count(self) -> int:
        mode = convert(self.mode, Literal["distance", "connectivity"], "mode")
        return int(convert(self.n_neighbors, int, "n_neighbors") + (mode == "distance"))

    def fit(self, X: ArrayLike, y: object = None) -> Self:  # noqa: N803
        """Index the samples, (n, features)."""
        name = str(self.metric).lower()
        if name == "dot":
            raise nk.InputError("metric is 'dot', whose negative distances no graph can hold")
        self.index_ = nk.build_index(
            validate_data(self, X),
            _METRICS.get(name, name),
            method=self.method,
            recall=self.recall,
            k=self._count(),
            seed=self.seed,
            threads=self.threads,
        )
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return self

    def transform(self, X: ArrayLike) -> "scipy.sparse.csr_matrix[Any]":  # noqa: N803
        """Return the (n, fitted samples) graph, with each row's entries nearest first."""
        check_is_fitted(self)
        samples = validate_data(self, X, reset=False)
        context = nk.Context(self.seed, self.threads)
        if self.radius is None:
            distances, indices = self.index_.search(samples, self._count(), context=context)
            found = indices >= 0
            starts = np.append(0, np.cumsum(found.sum(axis=1)))
            distances, indices = distances[found], indices[found]
        else:
            starts, distances, indices = self.index_.search_radius(
                samples, self.radius, context=context
            )
        values = distances.clip(0) if self.mode == "distance" else np.ones_like(distances)
        values = values.astype(np.float32 if samples.dtype == np.float32 else np.float64)
        return scipy.sparse.csr_matrix((values, indices, starts), (len(samples), len(self.index_)))
