"""What every graph matcher must do, for each form of problem that it accepts."""

import functools

import numpy as np

from nearkin.context import Context
from nearkin.errors import PluginError
from nearkin.kinds.graphs import Assignment, GraphProblem, match_graphs
from nearkin.testing import graph_problems
from nearkin.testing.subject import ConformanceError, Subject, require


def _match(subject: Subject, name: str, problem: GraphProblem, context: Context) -> Assignment:
    try:
        return match_graphs(problem, method=subject.choice, context=context)
    except PluginError as error:
        raise ConformanceError(f"on {name}, {error}") from error


def check_true_matches(subject: Subject) -> None:
    """It finds the matches between two copies of one graph."""
    cases = [case for case in graph_problems.planted() if subject.accepts(case[1])]
    for name, problem, truth in cases:
        right = np.mean(_match(subject, name, problem, Context(threads=1)).targets == truth)
        require(
            right > 0.75,
            f"on {name}, {right:.0%} of its targets are right; targets[i] is the node of b that "
            "node i of a takes, and problem.sign * x'Wx is to be made large",
        )


def check_outliers(subject: Subject) -> None:
    """Where the problem asks for that, clutter comes back as -1."""
    problem, truth = graph_problems.cluttered()
    if subject.accepts(problem):
        targets = _match(subject, "points with clutter", problem, Context(threads=1)).targets
        require(
            bool(np.all(targets[truth < 0] < 0)),
            "it matched clutter, though problem.outliers is True; end with "
            "nearkin_plugins.kernels.outliers.without_outliers(problem, targets, context)",
        )


def check_awkward_problems(subject: Subject) -> None:
    """It gives a one-to-one assignment of candidates, however little the problem has to go on."""
    require(any(graph_problems.accepted(subject)), "it declines every problem; widen `accepts`")
    for name, problem in graph_problems.awkward():
        if subject.accepts(problem):
            _match(subject, name, problem, Context(threads=1))


def check_no_time(subject: Subject) -> None:
    """When its time has run out, it still gives an assignment."""
    for name, problem in list(graph_problems.accepted(subject))[:3]:
        _match(subject, f"{name} with time_limit=0", problem, Context(threads=1, time_limit=0))


def check_behaviour(subject: Subject) -> None:
    """It is repeatable on any thread count, and leaves its input alone."""
    for name, problem in list(graph_problems.accepted(subject))[::4]:
        subject.behaves(functools.partial(_match, subject, name, problem), problem)
