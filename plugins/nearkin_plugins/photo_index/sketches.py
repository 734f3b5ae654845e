"""What re-ranking keeps of each keypoint, and the matching of a query against a shortlist.

A sketch is a row of bytes: x and y as little-endian uint16 shares of the photo's width and height,
the pose, and a short descriptor. That is the descriptor's first principal components; or its own
bits, for a binary one.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.kernels import poses
from nearkin_plugins.kernels.projection import Projection, fit_projection
from nearkin_plugins.kernels.vocabulary import euclidean, expect
from nearkin_plugins.photo_index import _spatial

#: With fewer inliers than this, the geometry may be chance.
FEWEST_INLIERS = 7

_PLACE, _POSE, _CODE = slice(0, 4), slice(4, 6), slice(6, None)
_AXES = 32
_PLACES = 65535
_SPREAD = 30  # of the first axis, in steps of a byte
_SAMPLED_PHOTOS = 100
_RATIO = 0.9
_TOLERANCE = 0.025  # as a share of the photo's longer side


class Sketch(NamedTuple):
    """A photo's rows, and its (width, height)."""

    rows: Array
    size: tuple[int, int]

    def points(self, chosen: Array) -> Array:
        """Return the float32 (x, y) of some rows, in the original's pixels."""
        shares = self.rows[chosen, _PLACE].view("<u2") / np.float32(_PLACES)
        return np.asarray(shares * np.array(self.size, np.float32) - np.float32(0.5))


@attrs.frozen(eq=False)
class Sketcher:
    """Makes sketches. It has no projection if the descriptors are bits."""

    projection: Projection | None
    width: int

    @classmethod
    def learn(cls, samples: Sequence[nk.Features], context: nk.Context) -> "Sketcher":
        """Return the sketcher for features like these, of which some are not empty."""
        if samples[0].metric == "hamming":
            return cls(None, _CODE.start + samples[0].descriptors.shape[1])
        rows = np.concatenate(list(map(euclidean, list(filter(len, samples))[:_SAMPLED_PHOTOS])))
        pca = fit_projection(rows, _AXES, context=context)
        spread = float(pca.of_checked(rows[:: len(rows) // 4096 + 1].copy())[:, 0].std(dtype=float))
        scaled = Projection(pca.centre, pca.matrix * (_SPREAD / (spread or 1)))
        return cls(scaled, _CODE.start + pca.matrix.shape[1])

    @property
    def arrays(self) -> dict[str, Array]:
        """What :meth:`restore` needs."""
        pca = self.projection
        return {} if pca is None else {"centre": pca.centre, "axes": pca.matrix}

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], encoder: nk.Encoder) -> "Sketcher":
        """Return the sketcher that was saved with an encoder."""
        if encoder.metric == "hamming":
            return cls(None, _CODE.start + encoder.dimension)
        pca = Projection(expect(arrays, "centre", np.float64, encoder.dimension), arrays["axes"])
        return cls(pca, _CODE.start + pca.matrix.shape[1])

    def sketch(self, features: nk.Features) -> Array:
        """Return the rows for features that the encoder has accepted."""
        codes = features.descriptors
        if self.projection is not None:
            values = np.nan_to_num(self.projection.of_checked(euclidean(features)))
            codes = (values + np.float32(128.5)).clip(0, 255).astype(np.uint8)
        shares = ((features.points + 0.5) / np.array(features.image_size)).clip(0, 1)
        places = np.rint(shares * _PLACES).astype("<u2").view(np.uint8)
        return np.hstack([places, poses.poses_of(features), codes])

    def match(self, query: Sketch, others: Sequence[Sketch], context: nk.Context) -> list[Array]:
        """Return, for each other photo, the inliers: (m, 2) rows of the query and of it."""
        rows = np.concatenate([query.rows[:0], *(other.rows for other in others)])
        if len(query.rows) < FEWEST_INLIERS or not len(rows):
            return [np.empty((0, 2), np.int64)] * len(others)
        firsts = np.cumsum([0, *(len(other.rows) for other in others)])
        metric: Metric = "hamming" if self.projection is None else "l2"
        photos, own, theirs = _tentative(query.rows, rows, firsts, metric, context)
        sizes = np.array([other.size for other in others], np.float32)
        matches = np.empty((len(own), 6), np.float32)
        matches[:, :2] = query.points(own)
        matches[:, 2:4] = rows[theirs, _PLACE].view("<u2") * (sizes / _PLACES)[photos]
        matches[:, 4:] = poses.changes(query.rows[own, _POSE], rows[theirs, _POSE])
        if not rows[:, _POSE][:, 1].any():  # With no scales, take the framing to be the same.
            matches[:, 5] = np.log2(sizes.max(axis=1) / max(query.size))[photos]
        starts = np.searchsorted(photos, np.arange(len(others) + 1))
        inliers, counts = np.zeros(len(own), bool), np.zeros(len(others), np.int64)
        _spatial.count_inliers(matches, starts, _TOLERANCE * sizes.max(axis=1), inliers, counts)
        pairs = np.column_stack([own, theirs - firsts[photos]])[inliers]
        return np.split(pairs, counts.cumsum()[:-1])


def _tentative(
    query: Array, rows: Array, firsts: Array, metric: Metric, context: nk.Context
) -> tuple[Array, Array, Array]:
    """Return the photo, the query's row and the other row of each match, by photo and best first.

    Matches pass a loose ratio test, and use each place in the query once a photo.
    """
    quiet = nk.Context.of(context, progress=False)
    index = nk.build_index(query[:, _CODE], metric, context=quiet)
    distances, nearest = index.search(rows[:, _CODE], 2, context=quiet)
    theirs = np.flatnonzero(distances[:, 0] < _RATIO * distances[:, 1])
    photos = np.searchsorted(firsts, theirs, "right") - 1
    order = np.argsort(photos + distances[theirs, 0] / distances[theirs, 1], kind="stable")
    photos, theirs = photos[order], theirs[order]
    own = nearest[theirs, 0]
    places = query[own, _PLACE].view("<u4")[:, 0]
    kept = np.sort(np.unique(photos << 32 | places, return_index=True)[1])
    return photos[kept], own[kept], theirs[kept]
