"""What every affinity must do, for each form of problem that it accepts."""

import functools

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.graphs import GraphProblem
from nearkin.testing import graph_problems
from nearkin.testing.subject import Subject, require


def _scores(problem: GraphProblem) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, problem.size).astype(np.float32)


def _product(subject: Subject, problem: GraphProblem, x: Array, context: Context) -> Array:
    return problem.affinity(context, subject.choice).pairwise(x)


def check_products(subject: Subject) -> None:
    """Its product is that with ``problem.entries``, less the diagonal, to three figures."""
    require(any(graph_problems.accepted(subject)), "it declines every problem; widen `accepts`")
    for name, problem in graph_problems.accepted(subject):
        rows, x = np.arange(problem.size), _scores(problem)
        matrix = problem.entries(rows[:, None], rows) * (rows[:, None] != rows)
        found = _product(subject, problem, x, Context(threads=1))
        require(np.shape(found) == x.shape, f"on {name}, its product must have shape {x.shape}")
        error = np.abs(found - matrix @ x).max()
        require(
            error <= 2e-3 * max(np.abs(matrix).sum(axis=1).max(), 1),
            f"on {name}, its product is off by {error:.3g}; multiply by problem.entries, and leave "
            "out the diagonal",
        )


def check_fresh_results(subject: Subject) -> None:
    """Each product is a new array, which the next leaves alone."""
    for name, problem in graph_problems.accepted(subject):
        multiply, x = (
            problem.affinity(Context(threads=1), subject.choice).pairwise,
            _scores(problem),
        )
        first, second = multiply(x), multiply(x)
        require(
            not np.shares_memory(first, second) and not np.shares_memory(first, x),
            f"on {name}, it reuses an array; return a new one each time",
        )


def check_behaviour(subject: Subject) -> None:
    """It is repeatable on any thread count, and leaves its input alone."""
    for _, problem in list(graph_problems.accepted(subject))[::3]:
        x = _scores(problem)
        subject.behaves(functools.partial(_product, subject, problem, x), problem, x)
