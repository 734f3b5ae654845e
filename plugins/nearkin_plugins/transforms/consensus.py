"""Random sample consensus, in batches, with each batch's best model refitted to its inliers."""

import math

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.chance import beats_chance
from nearkin_plugins.transforms import Transform
from nearkin_plugins.transforms.fitting import Map, fit, nearest_rotation, threshold_for

# A random share of the matches has the same share of inliers, and is quicker to score.
_MOST_SCORED = 400
_FIRST_BATCH, _LARGEST_BATCH = 32, 512
_REFITS = 4


def _best_sample(
    model: str,
    a: Array,
    b: Array,
    shape: tuple[int, int],
    threshold: float,
    rng: np.random.Generator,
) -> Map:
    samples = rng.integers(len(a), size=shape)
    maps = fit(model, a[samples], b[samples])
    rows = slice(None) if len(a) <= _MOST_SCORED else rng.integers(len(a), size=_MOST_SCORED)
    gaps = maps.linear @ a[rows].T + maps.shift[..., None] - b[rows].T
    best = np.fmin(np.einsum("sim,sim->sm", gaps, gaps), threshold**2).sum(axis=1).argmin()
    return Map(maps.linear[best], maps.shift[best])


def _refitted(
    model: str, found: Map, a: Array, b: Array, size: int, threshold: float
) -> tuple[Map, Array]:
    inliers = found.errors(a, b) <= threshold
    for _ in range(_REFITS):
        if np.count_nonzero(inliers) <= size:
            break
        found, earlier = fit(model, a[inliers], b[inliers]), inliers
        inliers = found.errors(a, b) <= threshold
        if np.array_equal(inliers, earlier):
            break
    return found, inliers


def _spans(points: Array, dimensions: int, threshold: float) -> bool:
    """Return whether points spread in enough directions to determine a model."""
    centred = points - points.mean(axis=0)
    variances = np.linalg.eigvalsh(np.einsum("mi,mj->ij", centred, centred) / len(points))
    return bool(variances[-dimensions] > threshold**2 / 4)


def verify(problem: nk.GeometryProblem, options: Transform, context: nk.Context) -> nk.Geometry:
    """Fit the problem's model."""
    a, b, model = problem.points_a, problem.points_b, problem.model
    size = a.shape[1] + (model == "affine")
    if len(a) <= size:
        return problem.unfitted()
    threshold = threshold_for(problem, options.threshold)
    rng = np.random.default_rng(context.seed)
    best, inliers, most = None, np.zeros(0, bool), size
    tried, needed = 0, float(options.iterations)
    with np.errstate(all="ignore"):  # A degenerate model has NaN errors, and so no inliers.
        while tried < needed and threshold:
            context.check()
            batch = min(_FIRST_BATCH + tried, _LARGEST_BATCH, options.iterations - tried)
            found = _best_sample(model, a, b, (batch, size), threshold, rng)
            found, fitting = _refitted(model, found, a, b, size, threshold)
            tried += batch
            if (count := int(np.count_nonzero(fitting))) > most:
                best, inliers, most = found, fitting, count
                clean = min(math.perm(most, size) / len(a) ** size, 1 - 1e-9)
                needed = min(needed, math.log1p(-options.confidence) / math.log1p(-clean))
        if best is None or not _spans(b[inliers], size - 1, threshold):
            return problem.unfitted()
        if not beats_chance(best.errors, a, b, threshold, size, a.shape[1]):
            return problem.unfitted()
    rotation = None if model == "affine" else nearest_rotation(best.linear)
    return problem.fitted(best.matrix(), inliers, rotation=rotation, translation=best.shift)
