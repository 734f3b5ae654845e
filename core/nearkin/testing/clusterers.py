"""What every clusterer must do."""

import functools

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.clusters import Clustering, ClusterProblem
from nearkin.testing.neighbors import GROUP, every_type, true_distances, usual_types
from nearkin.testing.subject import Subject, require


def _solve(subject: Subject, problem: ClusterProblem, context: Context | None = None) -> Array:
    centroids = subject.selection.run(problem, context or Context(), Clustering).centroids
    shape = problem.count, problem.vectors.shape[1]
    require(centroids.shape == shape, f"it gave {centroids.shape} centroids; wanted {shape}")
    require(
        problem.metric != "hamming" or centroids.dtype == np.uint8,
        "under hamming, the centroids must be packed bits",
    )
    return centroids


def _error(problem: ClusterProblem, centroids: Array) -> float:
    distances = true_distances(problem.vectors, centroids, problem.metric).min(axis=1)
    return float(np.mean(distances ** (2 if problem.metric == "l2" else 1)))


def _problems(subject: Subject, rows: int, count: int) -> list[ClusterProblem]:
    problems = (ClusterProblem(p.vectors, count, p.metric) for p, _ in usual_types(rows))
    return list(filter(subject.accepts, problems))


def check_finds_groups(subject: Subject) -> None:
    """Centroids of grouped vectors must leave less error than as many of the vectors do."""
    for given, _ in every_type():
        problem = ClusterProblem(given.vectors, len(given.vectors) // GROUP, given.metric)
        if subject.accepts(problem):
            found = _error(problem, _solve(subject, problem))
            plain = _error(problem, problem.vectors[: problem.count])
            require(
                found < plain,
                f"for {given.vectors.dtype} under {given.metric}, its error is {found:.3g}, and "
                f"the first vectors as centroids give {plain:.3g}",
            )


def check_behaves(subject: Subject) -> None:
    """One seed must give one result, and the vectors must stay as they were."""
    for problem in _problems(subject, 300, 9):
        subject.behaves(functools.partial(_solve, subject, problem), problem.vectors)


def check_few_vectors(subject: Subject) -> None:
    """No vectors, one vector, and a centroid for every vector must all work."""
    for rows in (0, 1, 7):
        for problem in _problems(subject, rows, rows):
            centroids = _solve(subject, problem)
            require(
                not rows or _error(problem, centroids) < 1e-4,
                "with a centroid for every vector, each vector must have its own",
            )


def check_identical_vectors(subject: Subject) -> None:
    """Fewer distinct vectors than centroids must give finite centroids that cover them all."""
    for problem in _problems(subject, 300, 8):
        repeated = problem.replace(vectors=np.tile(problem.vectors[:3], (40, 1)))
        require(
            _error(repeated, _solve(subject, repeated)) < 1e-4,
            "it left a vector without a centroid while others were spare; repair empty clusters",
        )


def check_far_from_the_origin(subject: Subject) -> None:
    """Moving float64 vectors far from the origin must not spoil their clusters."""
    near = np.random.default_rng(0).normal(size=(400, 3))
    problems = [ClusterProblem(near + offset, 16) for offset in (0, 1e9)]
    if all(map(subject.accepts, problems)):
        here, there = (_error(problem, _solve(subject, problem)) for problem in problems)
        require(there < 1.5 * here, "its error grows far from the origin; centre in float64")
