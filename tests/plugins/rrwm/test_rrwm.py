import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import nearkin as nk
from benchmarks.graph_problems import accuracy, cluttered, jittered
from nearkin_plugins.rrwm import Rrwm
from nearkin_plugins.rrwm.walk import scores


def sinkhorn(table):
    """Balance a table that is no taller than it is wide, with a slack row if it is wider."""
    height, width = table.shape
    totals = np.append(np.ones(height), [width - height] * (width > height))
    table = np.vstack([table, np.ones(width)]) if width > height else table
    for _ in range(1000):
        table = table * (totals / table.sum(axis=1))[:, None]
        table = table / table.sum(axis=0)
    return table[:height]


def plain_rrwm(problem, rounds, alpha=0.2, beta=30):
    rows, (a, b) = np.arange(problem.size), problem.pairs().T
    matrix = problem.entries(rows[:, None], rows)
    matrix /= matrix.sum(axis=1).max()
    x = y = np.full(problem.size, 1 / problem.size)
    for _ in range(rounds):
        x = matrix @ (alpha * x + (1 - alpha) * y)
        x /= x.sum()
        table = np.zeros((problem.n_a, problem.n_b))
        table[a, b] = np.exp(beta * x / x.max())
        y = (sinkhorn(table) if problem.n_a <= problem.n_b else sinkhorn(table.T).T)[a, b]
        y /= y.sum()
    return x


@pytest.mark.parametrize("sizes", [(18, 18), (14, 18), (18, 14)])
@pytest.mark.parametrize("listed", [False, True])
def test_the_walk_is_that_of_the_paper(sizes, listed, level):
    a, b, _ = cluttered(14, 4, 0.02)
    mask = np.random.default_rng(0).random(sizes) < 0.7 if listed else None
    problem = nk.GraphProblem.from_points(a[: sizes[0]], b[: sizes[1]], scale=0.2, candidates=mask)
    options = Rrwm(iterations=3, tolerance=0, sinkhorn_tolerance=0)
    found = scores(problem.affinity(), options, nk.Context())
    np.testing.assert_allclose(found, plain_rrwm(problem, 3), rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_tolerances_give_the_papers_answer(seed):
    a, b, _ = cluttered(15, 3, 0.01, seed)
    problem = nk.GraphProblem.from_points(a, b, scale=0.1)
    wanted = linear_sum_assignment(plain_rrwm(problem, 15).reshape(18, 18), maximize=True)[1]
    np.testing.assert_array_equal(nk.match_graphs(problem, method="rrwm").targets, wanted)


def test_thousands_of_keypoints_are_matched_from_lists():
    a, b, truth = jittered(2000)
    lists = np.column_stack([truth, np.random.default_rng(0).integers(2000, size=(2000, 9))])
    result = nk.match_graphs(nk.GraphProblem.from_points(a, b, candidates=lists), method="rrwm")
    assert accuracy(result.targets, truth) > 0.98


def test_hard_constraints_are_declined():
    problem = nk.GraphProblem.from_affinity(np.diag([1, -np.inf, 1, 1]), 2, 2)
    with pytest.raises(nk.InputError, match="anneal"):
        nk.match_graphs(problem, method="rrwm")
