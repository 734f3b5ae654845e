"""Samples with PoseLib, polishes on all the inliers, and keeps the model if it beats chance."""

import math
from typing import Any

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.chance import beats_chance
from nearkin_plugins.poselib import PoseLib
from nearkin_plugins.poselib.models import Essential, Fundamental, Homography

# A random share of the matches has the same share of inliers, and is quicker to score.
_MOST_SAMPLED = 500
_MOST_POLISHED = 20_000
# PoseLib cannot be interrupted, so it samples in rounds.
_ROUND = 2500
_FEWEST_ITERATIONS = 50


def _some(rows: Array, most: int, rng: np.random.Generator) -> Array:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _sample(
    kind: Fundamental, a: Array, b: Array, threshold: float, options: PoseLib, context: nk.Context
) -> Any:
    """Return the model with the most inliers, or None."""
    rng = np.random.default_rng(context.seed)
    best, best_count = None, kind.sample_size
    tried, needed = 0, float(options.iterations)
    while tried < needed:
        context.check()
        rows = _some(np.arange(len(a)), _MOST_SAMPLED, rng)
        settings = {
            "max_reproj_error": threshold,
            "max_epipolar_error": threshold,
            "min_iterations": _FEWEST_ITERATIONS,
            "max_iterations": min(_ROUND, options.iterations - tried),
            "success_prob": options.confidence,
            "seed": int(rng.integers(2**31)),
        }
        model, report = kind.estimate(a[rows], b[rows], settings)
        tried += max(report["iterations"], 1)
        count = np.count_nonzero(kind.errors(model, a, b) <= threshold)
        if count > best_count:
            best, best_count = model, int(count)
            clean = min((best_count / len(a)) ** kind.sample_size, 1 - 1e-9)
            needed = min(needed, math.log1p(-options.confidence) / math.log1p(-clean))
        if report["iterations"] < settings["max_iterations"]:
            break
    return best


def _is_a_line(points: Array, threshold: float) -> bool:
    """Return whether points lie along one line, which leaves any of the models undetermined."""
    centred = points - points.mean(axis=0)
    scatter = np.einsum("ij,ik->jk", centred, centred) / len(points)
    return not np.isfinite(scatter).all() or bool(np.linalg.eigvalsh(scatter)[0] < threshold**2 / 4)


def verify(problem: nk.GeometryProblem, options: PoseLib, context: nk.Context) -> nk.Geometry:
    """Fit the problem's model."""
    kind = Homography() if problem.model == "homography" else Fundamental()
    if problem.model == "essential" and problem.cameras is not None:
        kind = Essential(problem.cameras)
    a, b = problem.points_a, problem.points_b
    threshold = options.threshold or kind.threshold
    if len(a) <= kind.sample_size:
        return problem.unfitted()
    with np.errstate(all="ignore"):  # A degenerate model has NaN errors, and so no inliers.
        model = _sample(kind, a, b, threshold, options, context)
        if model is None:
            return problem.unfitted()
        rng = np.random.default_rng(context.seed)
        polish = {"loss_type": "CAUCHY", "loss_scale": threshold / 2, "max_iterations": 10}
        for _ in range(2):
            rows = _some(np.flatnonzero(kind.errors(model, a, b) <= threshold), _MOST_POLISHED, rng)
            model = kind.refine(model, a[rows], b[rows], polish)

        def errors(left: Array, right: Array) -> Array:
            return np.fmin(kind.errors(model, left, right), np.inf)

        own = errors(a, b)
        inliers = own <= threshold
        if not beats_chance(errors, a, b, threshold, kind.sample_size, kind.freedom, own):
            return problem.unfitted()
        if _is_a_line(a[inliers], threshold) or _is_a_line(b[inliers], threshold):
            return problem.unfitted()
    return problem.fitted(inliers=inliers, **kind.result(model))
