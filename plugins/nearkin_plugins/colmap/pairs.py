"""Picks pairs of views, matches them and verifies them."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array, as_array
from nearkin.kinds.encoders import GALLERY_SIZE
from nearkin.kinds.geometry import VerifierChoice
from nearkin.kinds.matches import MatcherChoice
from nearkin.options import convert
from nearkin.record import Record
from nearkin_plugins.colmap.views import View, require_all

Pairing: TypeAlias = Literal["auto", "all", "sequence", "retrieval"]

MOST_PAIRS = 2_000_000

_MOST_VIEWS_FOR_ALL = 60
_RETRIEVED_KEYPOINTS = 1500
_SAMPLED_VIEWS = 600
# These four are COLMAP's own.
_FEWEST_INLIERS = 15
_THRESHOLD = 4.0
_ITERATIONS = 10_000
_PLANAR_SHARE = 0.8


@attrs.frozen(eq=False, repr=False)
class ViewPair(Record):
    """Two views, by row, and their matches.

    Attributes
    ----------
    matches
        uint32 (m, 2): a keypoint of each view.
    inliers
        None before verification, or if nothing fits; else one bool for each match.
    fundamental, homography
        What the inliers fit. The homography is None unless it explains nearly all of them.
    """

    a: int
    b: int
    matches: Array
    inliers: Array | None = attrs.field(default=None, repr=False)
    fundamental: Array | None = None
    homography: Array | None = None


def _strongest(features: nk.Features) -> nk.Features:
    """Return the large, strong keypoints, which are the likeliest to be seen from elsewhere."""
    if features.scores is None or len(features) <= _RETRIEVED_KEYPOINTS:
        return features
    merit = features.scores * (1 if features.scales is None else features.scales)
    return features.take(np.argsort(-merit, kind="stable")[:_RETRIEVED_KEYPOINTS])


def _retrieved(views: Sequence[View], count: int, context: nk.Context) -> Array:
    """Return each view with the others that score highest against it."""
    features = [_strongest(view.features) for view in views]
    useful = list(filter(len, features))
    if not useful:
        return np.empty((0, 2), np.int64)
    sample = useful[:: len(useful) // _SAMPLED_VIEWS + 1]
    encoder = nk.train_encoder(sample, photos=len(views), context=context)
    signatures = context.map(lambda each: encoder.encode(each, context=context), features)
    parts = [signatures[at : at + GALLERY_SIZE] for at in range(0, len(views), GALLERY_SIZE)]
    galleries = [encoder.gallery(encoder.pack(part, context), len(part)) for part in parts]

    def best(row: int) -> Array:
        query = encoder.encode(features[row], query=True, context=context)
        scores = np.concatenate([each.scores(query, count + 1, context) for each in galleries])
        scores[row] = -np.inf
        return np.column_stack([[row] * count, np.argsort(-scores, kind="stable")[:count]])

    return np.concatenate(context.map(best, range(len(views)), "Picking pairs"))


def check_pairing(views: int, pairs: Pairing, neighbors: int) -> tuple[Pairing, int]:
    """Return the way to pair so many views, and the number of partners for each."""
    pairs, count = convert(pairs, Pairing, "pairs"), convert(neighbors, int, "neighbors")
    if count < 1:
        raise nk.InputError(f"neighbors is {neighbors}; wanted 1 or more")
    if pairs == "auto":
        pairs = "all" if views <= _MOST_VIEWS_FOR_ALL else "retrieval"
    if pairs == "all" or count >= views - 1:
        pairs, count = "sequence", max(views - 1, 0)
    if (total := views * count - count * (count + 1) // 2) > MOST_PAIRS:
        raise nk.TooLargeError(
            f"that makes {total:,} pairs, over {MOST_PAIRS:,}; pick them by retrieval or in "
            "sequence, with fewer neighbors"
        )
    return pairs, count


def pick_pairs(
    views: Sequence[View],
    pairs: Pairing = "auto",
    neighbors: int = 20,
    *,
    context: nk.Context | None = None,
) -> Array:
    """Return the (m, 2) rows of the views to match, each pair once and in rising order.

    Parameters
    ----------
    pairs
        ``"all"``; ``"sequence"``, for each view with those that follow it; or ``"retrieval"``, for
        each with those that look most like it. ``"auto"`` takes all up to 60 views, then retrieval.
    neighbors
        How many partners a view gets, in sequence or by retrieval.
    """
    require_all(views, View, "views", "read_view")
    pairs, count = check_pairing(len(views), pairs, neighbors)
    if pairs == "retrieval":
        return np.unique(np.sort(_retrieved(views, count, nk.Context.of(context)), axis=1), axis=0)
    first, step = np.indices((len(views), count)).reshape(2, -1)
    return np.column_stack([first, first + step + 1])[first + step + 1 < len(views)]


def match_pairs(
    views: Sequence[View],
    pairs: ArrayLike,
    *,
    matcher: MatcherChoice = "auto",
    context: nk.Context | None = None,
) -> list[ViewPair]:
    """Match the keypoints of each of (m, 2) pairs of rows. A pair listed twice is matched once."""
    context = nk.Context.of(context)
    require_all(views, View, "views", "read_view")
    rows = np.unique(np.sort(as_array(pairs, "pairs", np.int64, ("m", 2)), axis=1), axis=0)
    if np.any(wrong := (rows[:, 0] < 0) | (rows[:, 0] == rows[:, 1]) | (rows[:, 1] >= len(views))):
        raise nk.InputError(
            f"pairs has {rows[wrong][0].tolist()}; wanted two different rows under {len(views)}"
        )

    def match(pair: list[int]) -> ViewPair:
        a, b = (views[row].features for row in pair)
        if not len(a) or not len(b):
            return ViewPair(pair[0], pair[1], np.empty((0, 2), np.uint32))
        found = nk.match_descriptors(a, b, method=matcher, context=context)
        if found.a is not a or found.b is not b:
            raise nk.InputError(
                f"{found.method!r} finds its own keypoints, which views cannot share"
            )
        return ViewPair(pair[0], pair[1], found.pairs.astype(np.uint32))

    return context.map(match, rows.tolist(), "Matching")


def verify_pairs(
    views: Sequence[View],
    matches: Sequence[ViewPair],
    *,
    verifier: VerifierChoice = "auto",
    context: nk.Context | None = None,
) -> list[ViewPair]:
    """Fit a fundamental matrix to each pair's matches, and mark the inliers if there are 15.

    By default the threshold is 4 pixels at the size of extraction, which allows for a lens's
    distortion.
    """
    context = nk.Context.of(context)
    require_all(views, View, "views", "read_view")
    require_all(matches, ViewPair, "matches", "match_pairs")
    name, options = dispatch.split("verifiers", verifier, {})

    def verify(pair: ViewPair) -> ViewPair:
        if len(pair.matches) < _FEWEST_INLIERS:
            return pair
        sides = views[pair.a], views[pair.b]
        a, b = (view.features.points[rows] for view, rows in zip(sides, pair.matches.T))
        usual: dict[str, Any] = {"threshold": _THRESHOLD * max(view.zoom for view in sides)}
        own: dict[str, Any] = {}
        if name in ("auto", "poselib"):
            own = {**usual, "iterations": _ITERATIONS}
        found = nk.verify(a, b, method=name, context=context, **own | options)
        if len(found) < _FEWEST_INLIERS:
            return pair
        # A homography matters only if most of these fit it, and then a few samples find it.
        flat = nk.verify(
            found.points_a, found.points_b, "homography", iterations=30, context=context, **usual
        )
        homography = flat.matrix if len(flat) > _PLANAR_SHARE * len(found) else None
        return pair.replace(inliers=found.inliers, fundamental=found.matrix, homography=homography)

    return context.map(verify, matches, "Verifying")
