"""How crowded a filter's points are, judged from a sample of them."""

from typing import NamedTuple

import numpy as np

import nearkin as nk


class Census(NamedTuple):
    """The cubes that hold any of the sampled points, and those that hold just one."""

    occupied: int
    alone: int


def census(points: nk.Positions, count: int, side: float) -> Census:
    """Count the cubes, of this side in sigmas, that an even sample of the points falls in."""
    rng = np.random.default_rng(0)
    rows = ((np.arange(count) + rng.random(count)) * (len(points) / count)).astype(np.intp)
    with np.errstate(all="ignore"):
        places = points.take(rows.clip(max=len(points) - 1)).columns() / side
        cubes = np.floor(places).astype(np.int64)
    keys = np.sort(rng.integers(1 << 62, size=points.dimension) @ cubes)
    differs = keys[1:] != keys[:-1]
    return Census(1 + int(np.count_nonzero(differs)), int(np.sum(differs[1:] & differs[:-1])))
