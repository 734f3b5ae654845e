"""The picture of an assignment: two sets of nodes side by side."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw

from nearkin.arrays import Array

_SIDE = 500
_MARGIN = 36
_MOST_LINES = 80
_GREY = (130, 130, 130)


def _placed(points: Array | None, count: int, panel: int) -> Array:
    """Return pixel positions: points seen along z, or a column for nodes that have no place."""
    if points is None or not count:
        unit = np.stack([np.full(count, 0.5), np.linspace(0, 1, count)], axis=1)
    else:
        low, high = points[:, :2].min(axis=0), points[:, :2].max(axis=0)
        unit = 0.5 + (points[:, :2] - (low + high) / 2) / ((high - low).max() or 1)
    return np.asarray(_MARGIN + unit * (_SIDE - 2 * _MARGIN) + (panel * _SIDE, 0))


def draw_assignment(
    targets: Array,
    confidence: Array | None,
    n_b: int,
    points_a: Array | None,
    points_b: Array | None,
) -> Image.Image:
    """Draw matched nodes in one colour, joined by a line that is paler for a doubtful match."""
    matched = np.flatnonzero(targets >= 0)
    n_b = max(n_b, targets.max(initial=-1) + 1)
    a, b = _placed(points_a, len(targets), 0), _placed(points_b, n_b, 1)
    picture = Image.new("RGB", (2 * _SIDE, _SIDE), "white")
    pen = ImageDraw.Draw(picture, "RGBA")
    pen.line((_SIDE, 0, _SIDE, _SIDE), (200, 200, 200))
    radius = 4 if len(targets) <= 200 else 2
    for x, y in [*a[targets < 0], *np.delete(b, targets[matched], axis=0)]:
        pen.line((x - radius, y - radius, x + radius, y + radius), _GREY)
        pen.line((x - radius, y + radius, x + radius, y - radius), _GREY)
    for rank, node in enumerate(matched):
        hue = (a[node, 1] + 0.3 * a[node, 0]) / _SIDE % 1
        colour = tuple(int(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, 0.8))
        ends = a[node].tolist(), b[targets[node]].tolist()
        if rank % (1 + len(matched) // _MOST_LINES) == 0:
            opacity = 200 if confidence is None else int(40 + 160 * confidence[node])
            pen.line([*ends[0], *ends[1]], (*colour, opacity))
        for end in ends:
            pen.circle(end, radius, colour)
    unmatched = f"{len(a) - len(matched)} and {len(b) - len(matched)} unmatched"
    pen.text((8, 6), f"{len(matched)} matches; {unmatched}", "black", font_size=16)
    return picture
