"""Verifies matches on something bent, where only small parts keep their shape.

A match and two of its neighbours fix an affine map. The match is an inlier if one such map, neither
mirrored nor crushed, also explains several more of its neighbours.
"""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.transforms import MODELS, LocalAffine, _kernels
from nearkin_plugins.transforms.fitting import default_threshold, matches_of

_NEIGHBOURS = 14
_FEWEST_AGREEING = 6  # The two that fix the map are among them.
_FEWEST_INLIERS = 8
_MOST_STRETCH = 4.0
_FIRST, _SECOND = np.triu_indices(8, 1)


def _support(here: Array, there: Array, threshold: float, bend: float) -> Array:
    """Return the most neighbours that one map explains, from (m, k) complex steps to them."""
    u, v, image_u, image_v = (side[:, at] for side in (here, there) for at in (_FIRST, _SECOND))
    # An affine map of the plane is z -> turn * z + shear * conj(z).
    area = u * v.conj() - v * u.conj()
    turn = ((image_u * v.conj() - image_v * u.conj()) / area)[..., None]
    shear = ((image_v * u - image_u * v) / area)[..., None]
    plausible = np.abs(shear) < np.abs(turn) * (_MOST_STRETCH - 1) / (_MOST_STRETCH + 1)
    here, there = here[:, None], there[:, None]
    errors = np.abs(turn * here + shear * here.conj() - there)
    allowed = threshold + bend * (np.abs(turn) - np.abs(shear)) * np.abs(here)
    # Matches that crowd into one place would agree with any map.
    agreeing = (errors <= allowed) & plausible & (np.abs(there) > threshold)
    return np.asarray(agreeing.sum(axis=2).max(axis=1))


def _supported(
    a: Array, b: Array, judges: Array, threshold: float, bend: float, context: nk.Context
) -> Array:
    """Return which matches agree with their neighbours among the ``judges``."""
    judges = judges[np.unique(a[judges] @ [1, 1j], return_index=True)[1]]
    if len(judges) < _FEWEST_INLIERS:
        return np.zeros(len(a), bool)
    index = nk.build_index(a[judges], context=context)
    near = judges[index.search(a, min(_NEIGHBOURS + 1, len(judges)), context=context).indices]
    here, there = a @ [1, 1j], b @ [1, 1j]

    def judge(start: int, stop: int) -> Array:
        steps = (side[near[start:stop]] - side[start:stop, None] for side in (here, there))
        with np.errstate(all="ignore"):
            return _support(next(steps), next(steps), threshold, bend) >= _FEWEST_AGREEING

    return np.concatenate(context.map_chunks(judge, len(a), 128))


def verify(problem: nk.GeometryProblem, options: LocalAffine, context: nk.Context) -> nk.Geometry:
    """Return the inliers, and the one affine map that comes nearest to them all."""
    a, b = problem.points_a, problem.points_b
    if len(a) < _FEWEST_INLIERS:
        return problem.unfitted()
    matches_of(a, b)  # It refuses coordinates that would overflow.
    threshold = options.threshold or default_threshold(b)
    inliers = np.ones(len(a), bool)
    for _ in range(2):  # The second round hears only those that passed the first.
        inliers = _supported(a, b, np.flatnonzero(inliers), threshold, options.bend, context)
    if np.count_nonzero(inliers) < _FEWEST_INLIERS:
        return problem.unfitted()
    matches = matches_of(a[inliers], b[inliers])
    for model in ("affine", "similarity"):  # Parts that swap places can look mirrored.
        nearest = _kernels.Consensus(matches, MODELS.index(model), threshold, context.seed)
        if nearest.fit_all():
            return problem.fitted(nearest.matrix(), inliers)
    return problem.unfitted()
