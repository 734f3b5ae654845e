"""Random sample consensus, in batches, with each batch's best model refitted to its inliers."""

import math

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.chance import beats_chance
from nearkin_plugins.transforms import Transform
from nearkin_plugins.transforms.fitting import Map, fit, nearest_rotation, threshold_for

# A random share of the matches has the same share of inliers, and is quicker to score.
_MOST_SCORED = 256
_FIRST_BATCH, _LARGEST_BATCH = 64, 512
_REFITS = 4


class _Consensus:
    """Matches as columns, and the best model so far with its inliers."""

    def __init__(self, problem: nk.GeometryProblem, threshold: float, seed: int) -> None:
        self.a, self.b = problem.points_a.T.copy(), problem.points_b.T.copy()
        self.model, self.limit = problem.model, threshold**2
        self.sample_size = len(self.a) + (problem.model == "affine")
        self.rng = np.random.default_rng(seed)
        self.best: Map | None = None
        self.inliers, self.count = np.zeros(0, bool), self.sample_size

    def _sampled(self, batch: int) -> Map:
        a, b, total = self.a, self.b, self.a.shape[1]
        samples = self.rng.integers(total, size=(batch, self.sample_size))
        maps = fit(self.model, a[:, samples].swapaxes(0, 1), b[:, samples].swapaxes(0, 1))
        if total > _MOST_SCORED:
            scored = self.rng.integers(total, size=_MOST_SCORED)
            a, b = a.take(scored, axis=1), b.take(scored, axis=1)
        best = np.fmin(maps.squared_errors(a, b), self.limit).sum(axis=1).argmin()
        return Map(maps.linear[best], maps.shift[best])

    def try_batch(self, batch: int) -> None:
        """Refit the best of some samples to its inliers, and keep it if it has the most yet."""
        found = self._sampled(batch)
        inliers = found.squared_errors(self.a, self.b) <= self.limit
        if np.count_nonzero(inliers) <= max(self.sample_size, self.count // 2):
            return
        for _ in range(_REFITS):
            found = fit(self.model, self.a.compress(inliers, 1), self.b.compress(inliers, 1))
            inliers, earlier = found.squared_errors(self.a, self.b) <= self.limit, inliers
            if np.array_equal(inliers, earlier) or not inliers.any():
                break
        if (count := int(np.count_nonzero(inliers))) > self.count:
            self.best, self.inliers, self.count = found, inliers, count

    def samples_needed(self, confidence: float) -> float:
        """Return how many samples make it this likely that one held only inliers."""
        clean = math.perm(self.count, self.sample_size) / self.a.shape[1] ** self.sample_size
        return math.log1p(-confidence) / math.log1p(-min(clean, 1 - 1e-9))

    def is_determined(self) -> bool:
        """Return whether the inliers spread in enough directions to fix the model."""
        points = self.b.compress(self.inliers, 1)
        points -= points.mean(axis=1, keepdims=True)
        variances = np.linalg.eigvalsh(points @ points.T / self.count)
        return bool(variances[1 - self.sample_size] > self.limit / 4)


def verify(problem: nk.GeometryProblem, options: Transform, context: nk.Context) -> nk.Geometry:
    """Fit the problem's model."""
    a, b = problem.points_a, problem.points_b
    if len(a) <= a.shape[1] + (problem.model == "affine"):
        return problem.unfitted()
    threshold = threshold_for(problem, options.threshold)
    search, tried = _Consensus(problem, threshold, context.seed), 0
    # A degenerate model has NaN errors, and so no inliers. One BLAS thread gives one result.
    with np.errstate(all="ignore"), nk.Context.of(context, threads=1).blas():
        while threshold and tried < min(
            options.iterations, search.samples_needed(options.confidence)
        ):
            context.check()
            batch = min(_FIRST_BATCH + tried, _LARGEST_BATCH, options.iterations - tried)
            search.try_batch(batch)
            tried += batch
        if (best := search.best) is None or not search.is_determined():
            return problem.unfitted()

        def errors(left: Array, right: Array) -> Array:
            return np.sqrt(best.squared_errors(left.T, right.T))

        if not beats_chance(errors, a, b, threshold, search.sample_size, a.shape[1]):
            return problem.unfitted()
    rotation = None if problem.model == "affine" else nearest_rotation(best.linear)
    return problem.fitted(best.matrix(), search.inliers, rotation=rotation, translation=best.shift)
