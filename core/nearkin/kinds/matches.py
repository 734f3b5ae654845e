"""Matchers: from two sets of features, or two images, to pairs of keypoints."""

from typing import Annotated, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin import dispatch
from nearkin.arrays import Array, as_array
from nearkin.context import Context
from nearkin.dispatch import Choice, Role, Selection
from nearkin.errors import InputError, PluginError
from nearkin.kinds.features import Features
from nearkin.kinds.index.vectors import Metric, as_metric, as_vectors
from nearkin.progress import Progress
from nearkin.record import Record

MatcherChoice = Annotated[Choice, Role("matchers")]


def _fitted(side: Features | ArrayLike, other: Features | ArrayLike) -> Features | ArrayLike:
    """Give features with no keypoints the other side's form, since their own may be a guess."""
    if isinstance(side, Features) and isinstance(other, Features) and not len(side):
        return side.replace(descriptors=other.descriptors[:0], metric=other.metric)
    return side


@attrs.frozen(eq=False, repr=False)
class MatchProblem(Record):
    """Two sets of descriptors of one dimension, either of which may be empty.

    Attributes
    ----------
    a, b
        The features that the descriptors belong to; None if the caller gave bare arrays.
    images
        The two upright images, if the caller had them. An :class:`~nearkin.ImageMatcher` always
        gets them, and no descriptors.
    """

    descriptors_a: Array
    descriptors_b: Array
    metric: Metric = "l2"
    a: Features | None = None
    b: Features | None = None
    images: tuple[Array, Array] | None = None

    @classmethod
    def of(
        cls, a: Features | ArrayLike, b: Features | ArrayLike, metric: Metric | None = None
    ) -> "MatchProblem":
        """Return the checked problem for two sets of features or arrays of descriptors."""
        a = _fitted(a, b)
        b = _fitted(b, a)
        features = [side if isinstance(side, Features) else None for side in (a, b)]
        metrics = {side.metric for side in features if side is not None}
        chosen = as_metric(metric or min(metrics, default="l2"))
        # Any metric of numbers can stand in for another, but bits are not numbers.
        mixed = len({name == "hamming" for name in (*metrics, chosen)}) > 1
        if mixed or (metric is None and len(metrics) > 1):
            found = " and ".join(sorted({*metrics, chosen}))
            raise InputError(f"the descriptors' metrics are {found}; wanted one for both")
        left, right = (
            side.descriptors if isinstance(side, Features) else as_vectors(side, name, chosen)
            for side, name in ((a, "a"), (b, "b"))
        )
        if left.shape[1] != right.shape[1]:
            raise InputError(f"a has {left.shape[1]} columns and b {right.shape[1]}; wanted equal")
        return cls(left, right, chosen, features[0], features[1])

    @classmethod
    def of_images(cls, a: Array, b: Array) -> "MatchProblem":
        """Return the problem for a matcher that finds its own keypoints."""
        nothing = np.empty((0, 1), np.uint8)
        return cls(nothing, nothing, images=(a, b))

    def solve(self, matcher: Selection, context: Context) -> "Matches":
        """Run a matcher, and check that its pairs name real rows."""
        matches = matcher.run(self, context, Matches)
        a = self.a if matches.a is None else matches.a
        b = self.b if matches.b is None else matches.b
        counts = (
            len(self.descriptors_a if a is None else a),
            len(self.descriptors_b if b is None else b),
        )
        if np.any((matches.pairs < 0) | (matches.pairs >= counts)):
            raise PluginError(f"{matcher.name!r} returned pairs outside {counts[0]} x {counts[1]}")
        return matches.replace(a=a, b=b, method=matcher.name)


@attrs.frozen(eq=False, repr=False)
class Matches(Record):
    """Pairs of keypoints that look alike.

    Attributes
    ----------
    pairs
        (m, 2): a row of ``a`` and a row of ``b``.
    distances, scores
        Optional, (m,): between the descriptors; and the confidence, where higher is better.
    a, b
        The features, if known. A matcher sets them only if it found its own keypoints.
    """

    pairs: Array
    distances: Array | None = attrs.field(default=None, repr=False)
    scores: Array | None = attrs.field(default=None, repr=False)
    a: Features | None = attrs.field(default=None, repr=False, metadata={"plain": False})
    b: Features | None = attrs.field(default=None, repr=False, metadata={"plain": False})
    method: str = ""

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "pairs", as_array(self.pairs, "pairs", np.int64, ("m", 2)))
        for name in ("distances", "scores"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_array(values, name, None, (len(self),)))
        Record.__attrs_post_init__(self)

    def __len__(self) -> int:
        return len(self.pairs)

    def _points(self, features: Features | None, side: int) -> Array:
        if features is None:
            raise InputError("these matches are between bare descriptors, which have no points")
        return features.points[self.pairs[:, side]]

    @property
    def points_a(self) -> Array:
        """(m, 2): where each pair lies in the first image."""
        return self._points(self.a, 0)

    @property
    def points_b(self) -> Array:
        """(m, 2): where each pair lies in the second image."""
        return self._points(self.b, 1)


def match_descriptors(
    a: Features | ArrayLike,
    b: Features | ArrayLike,
    *,
    metric: Metric | None = None,
    method: MatcherChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Matches:
    """Pair up descriptors; by default with the ratio test and the mutual check.

    Parameters
    ----------
    a, b
        Features, or (n, dimension) arrays.
    metric
        By default the features' own, or else ``"l2"``.
    **options
        The method's, such as ``ratio=``, ``mutual=`` and ``index=``.

    Examples
    --------
    >>> match_descriptors([[0, 0], [9, 9]], [[9, 8], [1, 0]]).pairs.tolist()
    [[0, 1], [1, 0]]
    """
    context = Context.of(context, seed, threads, progress)
    problem = MatchProblem.of(a, b, metric)
    return problem.solve(dispatch.select("matchers", method, problem, options), context)
