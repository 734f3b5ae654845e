"""What every verifier must do, for each standard model that it accepts."""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.geometry import Geometry, GeometryProblem
from nearkin.testing.subject import Subject, require

_CAMERA = np.array([[700.0, 0, 400], [0, 700, 300], [0, 0, 1]])
_TRANSFORMS = {
    "homography": [[0.9, 0.1, 20], [-0.05, 1.1, -10], [1e-4, 2e-4, 1]],
    "affine": [[0.9, 0.2, 20], [-0.05, 1.1, -10], [0, 0, 1]],
    "deformable": [[0.9, 0.2, 20], [-0.05, 1.1, -10], [0, 0, 1]],
    "similarity": [[0.96, -0.72, 20], [0.72, 0.96, -10], [0, 0, 1]],
    "rigid": [[0.8, -0.6, 20], [0.6, 0.8, -10], [0, 0, 1]],
}
_MODELS = (*_TRANSFORMS, "fundamental", "essential")
_INLIERS = 140


def _lifted(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])


def _projected(points: Array) -> Array:
    return points[:, :2] / points[:, 2:]


def _true_matches(model: str) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    a = rng.uniform((0, 0), (800, 600), (200, 2))
    if model in _TRANSFORMS:
        return a, _projected(_lifted(a) @ np.array(_TRANSFORMS[model]).T)
    scene = _lifted(a) @ np.linalg.inv(_CAMERA).T * rng.uniform(4, 10, (200, 1))
    turn = np.array([[0.96, 0, 0.28], [0, 1, 0], [-0.28, 0, 0.96]])
    return a, _projected((scene @ turn.T + (-2, 0.3, 0.2)) @ _CAMERA.T)


def _problems(subject: Subject) -> Iterator[GeometryProblem]:
    """Yield noisy matches, of which the first ``_INLIERS`` are true."""
    for model in _MODELS:
        rng = np.random.default_rng(1)
        a, b = _true_matches(model)
        b += rng.normal(0, 0.2, b.shape)
        b[_INLIERS:] = rng.uniform((0, 0), (800, 600), b[_INLIERS:].shape)
        problem = GeometryProblem.of(a, b, model, _CAMERA if model == "essential" else None)
        if subject.accepts(problem):
            yield problem


def _verify(subject: Subject, problem: GeometryProblem) -> Geometry:
    return subject.selection.run(problem, Context(threads=1), Geometry)


def _errors(model: str, matrix: Array) -> Array:
    a, b = _true_matches(model)
    if model in _TRANSFORMS:
        return np.linalg.norm(_projected(_lifted(a) @ matrix.T) - b, axis=1)  # type: ignore[no-any-return]
    if model == "essential":
        matrix = np.linalg.inv(_CAMERA).T @ matrix @ np.linalg.inv(_CAMERA)
    lines = _lifted(a) @ matrix.T
    return np.abs((lines * _lifted(b)).sum(axis=1)) / np.hypot(lines[:, 0], lines[:, 1])  # type: ignore[no-any-return]


def check_true_model(subject: Subject) -> None:
    """It recovers a model among 30% of wrong matches, and tells which those are."""
    for problem in _problems(subject):
        result, model = _verify(subject, problem), problem.model
        require(result.matrix is not None, f"it found no {model} where 70% of the matches fit one")
        assert result.matrix is not None
        require(result.matrix.shape == (3, 3), f"its {model} matrix must be 3 x 3 for 2-D points")
        error = np.median(_errors(model, result.matrix))
        require(
            error < 0.5, f"its {model} matrix is off by {error:.3g} px; it must lead from a to b"
        )
        require(
            result.inliers[:_INLIERS].mean() > 0.9 and result.inliers[_INLIERS:].mean() < 0.1,
            f"under {model}, its inliers are not the true matches",
        )


def check_no_chance_model(subject: Subject) -> None:
    """It finds no model among random matches."""
    for problem in _problems(subject):
        a, b = np.random.default_rng(2).uniform(0, 600, (2, 60, 2))
        result = _verify(subject, problem.replace(points_a=a, points_b=b))
        require(
            result.matrix is None and not result.inliers.any(),
            f"it found a {problem.model} in random matches; return problem.unfitted() unless the "
            "model passes nearkin_plugins.kernels.chance.beats_chance",
        )


def check_degenerate_points(subject: Subject) -> None:
    """With no points, one, or all in one place, it finds no model and raises no error."""
    for problem in _problems(subject):
        for points in (np.empty((0, 2)), np.ones((1, 2)), np.ones((20, 2))):
            result = _verify(subject, problem.replace(points_a=points, points_b=points))
            require(
                result.matrix is None and len(result.inliers) == len(points),
                f"it must return problem.unfitted() for {len(points)} points in one place",
            )


def check_behaviour(subject: Subject) -> None:
    """It is repeatable on any thread count, and leaves its input alone."""
    for problem in _problems(subject):
        subject.behaves(lambda c: subject.selection.run(problem, c, Geometry), problem)  # noqa: B023
