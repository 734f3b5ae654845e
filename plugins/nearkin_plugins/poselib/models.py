"""The three models, each as PoseLib's estimator and refiner, and an error in pixels."""

from typing import Any

import numpy as np
import poselib

from nearkin.arrays import Array


def _apply(matrix: Array, points: Array) -> Array:
    """Return the three rows of ``matrix`` times homogeneous points."""
    result: Array = matrix[:, :1] * points[:, 0] + matrix[:, 1:2] * points[:, 1] + matrix[:, 2:]
    return result


class Fundamental:
    """``b @ F @ a = 0``. Its methods take and give PoseLib's own form of the model."""

    sample_size = 7
    freedom = 1
    threshold = 1.5

    def estimate(self, a: Array, b: Array, settings: dict[str, Any]) -> Any:
        """Return a model, and PoseLib's report."""
        return poselib.estimate_fundamental(a, b, settings, {"max_iterations": 0})

    def refine(self, model: Any, a: Array, b: Array, settings: dict[str, Any]) -> Any:
        """Return the model, polished on its inliers."""
        return poselib.refine_fundamental(a, b, model, settings)[0]

    def errors(self, model: Any, a: Array, b: Array) -> Array:
        """Return each match's Sampson distance."""
        lines_b, lines_a = _apply(model, a), _apply(model.T, b)
        offset = lines_b[0] * b[:, 0] + lines_b[1] * b[:, 1] + lines_b[2]
        slope = (lines_b[:2] ** 2).sum(axis=0) + (lines_a[:2] ** 2).sum(axis=0)
        errors: Array = np.abs(offset) / np.sqrt(slope)
        return errors

    def result(self, model: Any) -> dict[str, Array]:
        """Return the matrix, with any rotation and translation."""
        return {"matrix": model / np.linalg.norm(model)}


class Homography(Fundamental):
    """``b = H @ a``."""

    sample_size = 4
    freedom = 2
    threshold = 3.0

    def estimate(self, a: Array, b: Array, settings: dict[str, Any]) -> Any:
        """Return a model, and PoseLib's report."""
        return poselib.estimate_homography(a, b, settings, {"max_iterations": 0})

    def refine(self, model: Any, a: Array, b: Array, settings: dict[str, Any]) -> Any:
        """Return the model, polished on its inliers."""
        return poselib.refine_homography(a, b, model, settings)[0]

    def errors(self, model: Any, a: Array, b: Array) -> Array:
        """Return each match's distance in the second image."""
        x, y, w = _apply(model, a)
        errors: Array = np.sqrt((x / w - b[:, 0]) ** 2 + (y / w - b[:, 1]) ** 2)
        return errors

    def result(self, model: Any) -> dict[str, Array]:
        """Return the matrix, with a 1 in its last corner where that can be."""
        size = np.linalg.norm(model)
        return {"matrix": model / (model[2, 2] if abs(model[2, 2]) > 1e-12 * size else size)}


class Essential(Fundamental):
    """A rotation and a direction of travel, between two calibrated cameras."""

    sample_size = 5

    def __init__(self, cameras: Array) -> None:
        self._inverses = np.linalg.inv(cameras)
        # PoseLib's cameras have no skew, so both views become one ideal camera.
        self._focal = float(cameras[:, (0, 1), (0, 1)].mean())
        self._camera = poselib.Camera("SIMPLE_PINHOLE", [self._focal, 0, 0], 0, 0)

    def _ideal(self, a: Array, b: Array) -> list[Array]:
        return [self._focal * _apply(k, points)[:2].T for k, points in zip(self._inverses, (a, b))]

    def estimate(self, a: Array, b: Array, settings: dict[str, Any]) -> Any:
        """Return a pose, and PoseLib's report."""
        cameras = self._camera, self._camera
        no_polish = {"max_iterations": 0}
        return poselib.estimate_relative_pose(*self._ideal(a, b), *cameras, settings, no_polish)

    def refine(self, model: Any, a: Array, b: Array, settings: dict[str, Any]) -> Any:
        """Return the pose, polished on its inliers."""
        cameras = self._camera, self._camera
        return poselib.refine_relative_pose(*self._ideal(a, b), model, *cameras, settings)[0]

    def errors(self, model: Any, a: Array, b: Array) -> Array:
        """Return each match's Sampson distance."""
        essential = self.result(model)["matrix"]
        return super().errors(self._inverses[1].T @ essential @ self._inverses[0], a, b)

    def result(self, model: Any) -> dict[str, Array]:
        """Return the matrix, the rotation and the unit translation."""
        translation = model.t / np.linalg.norm(model.t)
        matrix = np.cross(translation, model.R, axis=0)
        return {"matrix": matrix, "rotation": model.R, "translation": translation}
