"""Scores every photo against a query, and re-ranks the best by their geometry."""

import math
from collections.abc import Iterable
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.files import PathLike
from nearkin.record import Record
from nearkin_plugins.kernels.reduced import read_reduced
from nearkin_plugins.photo_index import sheet
from nearkin_plugins.photo_index.segments import Segment, State
from nearkin_plugins.photo_index.sketches import FEWEST_INLIERS, Sketch

_HIDDEN = {"plain": False}
_CHANCE_INLIERS = 3
_WEIGHT_OF_INLIERS = 0.5
_RERANKED_AT_ONCE = 10
_SAMPLED_PER_HIT = 500


@attrs.frozen(eq=False, repr=False)
class Hit(Record):
    """A photo that a search found.

    Attributes
    ----------
    path, name
        Where it is, and its path within the root.
    score
        Higher is better. It is the encoder's score, plus a share for the inliers.
    inliers
        How many keypoints match the query's under one affine map. It is 0 if chance could explain
        them, or if the photo was not re-ranked.
    query_points, points
        (inliers, 2): where those lie in the query and in this photo, in the originals' pixels.
    """

    path: Path = attrs.field(repr=False)
    name: str
    score: float
    inliers: int
    query_points: Array = attrs.field(repr=False, metadata=_HIDDEN)
    points: Array = attrs.field(repr=False, metadata=_HIDDEN)


class Hits(list[Hit]):
    """The result of a search, best first."""

    def __init__(self, hits: Iterable[Hit] = (), query: sheet.Card | None = None) -> None:
        super().__init__(hits)
        self._query = query

    def save(self, path: PathLike) -> None:
        """Write an HTML sheet of thumbnails, which needs no other file."""
        cards = [
            sheet.Card(
                hit.path, hit.name, f"score {hit.score:.3f}, {hit.inliers} inliers", hit.points
            )
            for hit in self
        ]
        rows = [("Query", [self._query] if self._query else []), (f"{len(self)} found", cards)]
        sheet.write(path, "Photo search", rows)


def best(
    state: State, query: nk.Signature, count: int, context: nk.Context
) -> list[tuple[float, Segment, int]]:
    """Return the score, segment and row of the best photos; 0 for one with nothing in common."""

    def within(segment: Segment) -> Array:
        scores = segment.gallery.scores(query, count + len(segment.removed), context)
        # Where there is room for all, even those at 0 get their chance in re-ranking.
        if len(segment) > count:
            scores[scores == 0] = -np.inf
        scores[segment.removed] = -np.inf
        return scores

    if not state.segments:
        return []
    # Threads cost more to start than a small index does to score.
    shared = context if len(state) > 10_000 else nk.Context.of(context, threads=1)
    scores = np.concatenate(shared.map(within, state.segments))
    # The best of an even sample give a floor that few others pass.
    sample = np.sort(scores[:: len(scores) // (_SAMPLED_PER_HIT * count) + 1])
    floor = sample[-count] if len(sample) >= count else -np.inf
    rows = np.flatnonzero(scores >= max(floor, np.finfo(np.float32).min))
    rows = rows[np.argsort(-scores[rows], kind="stable")[:count]]
    firsts = np.cumsum([0, *(len(segment.names) for segment in state.segments)])
    owners = np.searchsorted(firsts, rows, "right") - 1
    return [
        (float(scores[row]), state.segments[owner], int(row - firsts[owner]))
        for row, owner in zip(rows, owners)
    ]


def search(
    state: State,
    image: nk.ImageLike,
    top: int,
    region: ArrayLike | None,
    shortlist: int,
    context: nk.Context,
) -> Hits:
    """Return the hits of a query."""
    model, nowhere = state.model, np.empty((0, 2), np.float32)
    photo = read_reduced(image, model.reader.max_size, context, region)
    card = sheet.Card(photo.pixels, "", "" if region is None else "the chosen region")
    if not photo.pixels.size:
        return Hits()
    features = model.reader.features(photo, context)
    query = model.encoder.encode(features, query=True, context=context)
    found = best(state, query, max(top, shortlist if model.sketcher else 0), context)
    hits = [
        Hit(state.root / segment.names[row], segment.names[row], score, 0, nowhere, nowhere)
        for score, segment, row in found
    ]
    if (sketcher := model.sketcher) and shortlist:
        own = Sketch(sketcher.sketch(features), photo.size)
        others = [segment.sketch(row) for _, segment, row in found[:shortlist]]
        parts = context.map_chunks(
            lambda a, b: sketcher.match(own, others[a:b], context), len(others), _RERANKED_AT_ONCE
        )
        for at, pairs in enumerate(pairs for part in parts for pairs in part):
            hits[at] = _reranked(hits[at], own, others[at], pairs)
    return Hits(sorted((h for h in hits if h.score), key=lambda hit: -hit.score)[:top], card)


def _reranked(hit: Hit, query: Sketch, other: Sketch, pairs: Array) -> Hit:
    if len(pairs) <= _CHANCE_INLIERS:
        return hit
    share = (len(pairs) - _CHANCE_INLIERS) / math.sqrt(len(query.rows) * len(other.rows))
    score = hit.score + _WEIGHT_OF_INLIERS * share
    if len(pairs) < FEWEST_INLIERS:
        return hit.replace(score=score)
    points = query.points(pairs[:, 0]), other.points(pairs[:, 1])
    return Hit(hit.path, hit.name, score, len(pairs), *points)
