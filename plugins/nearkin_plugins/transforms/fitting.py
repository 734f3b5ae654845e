"""Least-squares maps between matched points, for many sets of them at once.

Points are columns here, (d, m), since NumPy is slow along short rows.
"""

from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array

_FARTHEST = 1e100  # Squared distances must not overflow.


class Map(NamedTuple):
    """b = linear @ a + shift. Any leading axes count separate maps."""

    linear: Array
    shift: Array

    def squared_errors(self, a: Array, b: Array) -> Array:
        """Return the squared distance from each match to where each map puts its point of ``a``."""
        gaps = self.linear @ a
        gaps += self.shift[..., None]
        gaps -= b
        gaps *= gaps
        return np.asarray(gaps.sum(axis=-2))

    def matrix(self) -> Array:
        """Return one map as a matrix for homogeneous points."""
        matrix = np.eye(len(self.shift) + 1)
        matrix[:-1, :-1], matrix[:-1, -1] = self
        return matrix


def threshold_for(problem: nk.GeometryProblem, given: float | None) -> float:
    """Return the threshold: by default 3% of the second set's radius, but in 2-D no more than 3."""
    points = problem.points_b
    if max(np.abs(problem.points_a).max(), np.abs(points).max()) > _FARTHEST:
        raise nk.InputError(f"a coordinate is beyond {_FARTHEST:g}; scale the points down")
    if given is not None:
        return given
    some = points[:: 1 + len(points) // 1000]
    radius = float(np.median(np.linalg.norm(some - np.median(some, axis=0), axis=1)))
    return min(0.03 * radius, 3.0 if points.shape[1] == 2 else np.inf)


def nearest_rotation(covariance: Array) -> Array:
    """Return the rotation, never a reflection, that best agrees with each matrix (Umeyama 1991)."""
    if covariance.shape[-1] == 2:
        cosine = covariance[..., 0, 0] + covariance[..., 1, 1]
        angle = np.arctan2(covariance[..., 1, 0] - covariance[..., 0, 1], cosine)
        entries = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
        return np.stack(entries, axis=-1).reshape(covariance.shape)
    left, _, right = np.linalg.svd(covariance)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return np.asarray(left @ right)


def fit(model: str, a: Array, b: Array) -> Map:
    """Return the best map for each set of (..., d, m) matches. A mirrored one comes back as NaN."""
    centre_a, centre_b = (side.sum(axis=-1, keepdims=True) / side.shape[-1] for side in (a, b))
    a, b = a - centre_a, b - centre_b
    covariance, scatter = b @ a.mT, a @ a.mT
    spread = np.einsum("...ii->...", scatter)[..., None, None] + 1e-300
    if model == "affine":
        # The slight ridge keeps a degenerate sample from stopping the others.
        steadied = scatter / spread + 1e-14 * np.eye(a.shape[-2])
        linear = np.linalg.solve(steadied, covariance.mT / spread).mT
        linear = np.where(np.linalg.det(linear)[..., None, None] > 0, linear, np.nan)
    else:
        linear = nearest_rotation(covariance)
        if model == "similarity":
            linear = linear * (linear * covariance).sum(axis=(-2, -1), keepdims=True) / spread
    return Map(linear, (centre_b - linear @ centre_a)[..., 0])
