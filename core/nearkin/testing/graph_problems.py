"""Small graph matching problems of every form, for the checks of matchers and of affinities."""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.graphs import GraphProblem
from nearkin.testing.subject import Subject


def planted() -> Iterator[tuple[str, GraphProblem, Array]]:
    """Yield easy problems, each with its name and its true targets."""
    rng = np.random.default_rng(0)
    a, truth = rng.random((9, 2)), rng.permutation(9)
    back = np.argsort(truth)
    b = a[back] + 3
    yield "points", GraphProblem.from_points(a, b, scale=0.02), truth
    yield "fewer nodes in a", GraphProblem.from_points(a[:7], b, scale=0.02), truth[:7]
    fewer = GraphProblem.from_points(a, b[:7], scale=0.02)
    yield "fewer nodes in b", fewer, np.where(truth < 7, truth, -1)
    yield "angles", GraphProblem.from_points(a, b, scale=0.02, angles=True), truth
    lists = (truth[:, None] + np.arange(3)) % 9
    yield "candidate lists", GraphProblem.from_points(a, b, scale=0.02, candidates=lists), truth
    arcs = rng.uniform(1, 2, (9, 9)) * (rng.random((9, 9)) < 0.7) * (1 - np.eye(9))
    directed = GraphProblem.from_graphs(arcs, arcs[np.ix_(back, back)], scale=0.02)
    yield "directed graphs", directed, truth
    true = np.eye(9)[truth].ravel()
    matrix = np.outer(true, true) + 0.05 * rng.random((81, 81))
    yield "a matrix of rewards", GraphProblem.from_affinity(matrix, 9, 9), truth
    yield "a matrix of costs", GraphProblem.from_affinity(-matrix, 9, 9, sense="min"), truth


def cluttered() -> tuple[GraphProblem, Array]:
    """Return two copies of some points, each with a stray one of its own, and the true targets."""
    shared = np.random.default_rng(0).random((12, 2))
    a, b = np.vstack([shared, (3, 0)]), np.vstack([shared, (0, -5)])
    return GraphProblem.from_points(a, b, scale=0.02, outliers=True), np.append(np.arange(12), -1)


def awkward() -> Iterator[tuple[str, GraphProblem]]:
    """Yield problems with no plain answer, each with its name."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(1)
    points, line = rng.random((5, 2)), np.outer(np.arange(5), (1, 2))
    yield "one node in each", GraphProblem.from_points(points[:1], points[1:2])
    yield "one node against five", GraphProblem.from_points(points[:1], points)
    yield "five nodes against one", GraphProblem.from_points(points, points[:1])
    yield "repeated points", GraphProblem.from_points(np.ones((4, 2)), np.ones((5, 2)))
    yield "points on a line", GraphProblem.from_points(line, line, edges="delaunay")
    yield "no edges", GraphProblem.from_graphs(np.zeros((3, 3)), np.zeros((4, 4)))
    lists = [[0, 1], [-1, -1], [0, -1], [0, -1], [4, 1]]
    yield "lists that clash", GraphProblem.from_points(points, points, candidates=lists)
    looks = rng.random((5, 3)), rng.random((4, 3))
    yield "descriptors", GraphProblem.from_points(points, points[:4], descriptors=looks)
    yield "quadratic assignment", GraphProblem.from_qap(*rng.integers(0, 9, (2, 5, 5)))
    mixed = csr_array(rng.normal(size=(12, 12)) * (rng.random((12, 12)) < 0.4))
    yield "a sparse matrix", GraphProblem.from_affinity(mixed, 4, 3, partial=True)


def accepted(subject: Subject) -> Iterator[tuple[str, GraphProblem]]:
    """Yield the problems of both sorts that a method takes."""
    cases = [case[:2] for case in planted()] + list(awkward())
    return (case for case in cases if subject.accepts(case[1]))
