"""Random sample consensus, in batches, with each batch's best model refitted to its inliers."""

import math

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.chance import beats_chance
from nearkin_plugins.transforms import MODELS, Transform, _kernels
from nearkin_plugins.transforms.fitting import default_threshold, matches_of

_FIRST_BATCH, _LARGEST_BATCH = 16, 512


def _samples_needed(search: "_kernels.Consensus", total: int, confidence: float) -> int:
    """Return how many samples make it this likely that one held only inliers."""
    clean = math.perm(search.count, search.sample_size) / total**search.sample_size
    return math.ceil(math.log1p(-confidence) / math.log1p(-min(clean, 1 - 1e-9)))


def verify(problem: nk.GeometryProblem, options: Transform, context: nk.Context) -> nk.Geometry:
    """Fit the problem's model."""
    a, b, model = problem.points_a, problem.points_b, problem.model
    total, dimension = a.shape
    if total <= dimension + (model == "affine"):
        return problem.unfitted()
    matches = matches_of(a, b)
    threshold = options.threshold or default_threshold(b)
    search = _kernels.Consensus(matches, MODELS.index(model), threshold, context.seed)
    tried, needed = 0, options.iterations if threshold else 0
    while tried < needed:
        context.check()
        batch = min(_FIRST_BATCH + tried, _LARGEST_BATCH, needed - tried)
        search.try_samples(batch)
        tried += batch
        needed = min(needed, _samples_needed(search, total, options.confidence))
    if not search.is_determined():
        return problem.unfitted()

    def errors_of(left: Array, right: Array) -> Array:
        return search.errors(_kernels.Matches(left, right))

    errors = search.errors(matches)
    if not beats_chance(errors_of, a, b, threshold, search.sample_size, dimension, errors):
        return problem.unfitted()
    matrix = search.matrix()
    linear, translation = matrix[:-1, :-1], matrix[:-1, -1].copy()
    rotation = None if model == "affine" else linear / math.hypot(*linear[0].tolist())
    return problem.fitted(matrix, errors <= threshold, rotation=rotation, translation=translation)
