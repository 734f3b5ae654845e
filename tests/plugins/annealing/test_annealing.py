import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import nearkin as nk
from benchmarks.graph_problems import accuracy, cluttered, jittered, random_graphs

Problem = nk.GraphProblem


def optimum(problem):
    """Try every assignment."""
    rows, (a, b) = np.arange(problem.size), problem.pairs().T
    matrix = problem.sign * problem.entries(rows[:, None], rows)
    targets = np.array(list(itertools.product(range(-1, problem.n_b), repeat=problem.n_a)))
    x = targets[:, a] == b
    valid = (x @ np.eye(problem.n_b)[b]).max(axis=1) <= 1
    valid &= problem.partial | (x.sum(axis=1) == min(problem.n_a, problem.n_b))
    return problem.sign * ((x @ matrix.clip(-1e200)) * x).sum(axis=1)[valid].max()


def problems(n_a, n_b, rng):
    size, points = n_a * n_b, (rng.random((n_a, 2)), rng.random((n_b, 2)))
    matrix = rng.normal(size=(size, size))
    arcs = [rng.random((n, n)) * (1 - np.eye(n)) for n in (n_a, n_b)]
    yield Problem.from_points(*points, scale=0.2, angles=True)
    yield Problem.from_points(*points, scale=0.2, candidates=rng.integers(n_b, size=(n_a, 2)))
    yield Problem.from_graphs(*arcs)
    yield Problem.from_qap(rng.normal(size=(n_a, n_a)), rng.normal(size=(n_b, n_b)))
    for partial in (False, True):
        yield Problem.from_affinity(matrix * 1e-20, n_a, n_b, sense="min", partial=partial)
        thin = sparse.csr_array(matrix * (rng.random(matrix.shape) < 0.04))
        yield Problem.from_affinity(thin, n_a, n_b, partial=partial)
    forbidding = np.where(rng.random(matrix.shape) < 0.1, -np.inf, matrix)
    yield Problem.from_affinity(forbidding, n_a, n_b, partial=True)


@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 99))
def test_small_problems_of_every_form_are_solved_exactly(level, n_a, n_b, seed):
    for problem in problems(n_a, n_b, np.random.default_rng(seed)):
        assert nk.match_graphs(problem).objective == pytest.approx(optimum(problem), 1e-4, 1e-30)


@pytest.mark.parametrize(
    "posing", [{}, {"edges": "delaunay"}, {"edges": "delaunay", "angles": True}]
)
def test_no_exchange_improves_the_answer(posing, level):
    a, b, _ = cluttered(20, 13, 0.02)
    problem = Problem.from_points(a, b, outliers=False, **posing)
    result = nk.match_graphs(problem, effort=0)
    for pair in itertools.combinations(range(33), 2):
        targets = result.targets.copy()
        targets[list(pair)] = targets[list(pair[::-1])]
        assert problem.objective(targets) < result.objective + 1e-3


def test_it_finds_what_rrwm_misses_among_many_outliers():
    problem, truth = random_graphs(20, 0, 1, np.random.default_rng(1))
    assert accuracy(nk.match_graphs(problem).targets, truth) == 1
    assert accuracy(nk.match_graphs(problem, method="rrwm").targets, truth) < 0.5


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("dd/opengm1.dd", -170.6371),
        ("dd/libmpopt_qap_000.dd", -94.1772),
        ("qaplib/nug20.dat", 2570),
    ],
)
def test_it_reaches_the_best_known_values(name, best, data):
    assert nk.match_graphs(Problem.read(data / name)).objective == pytest.approx(best, abs=1e-3)


def test_runs_in_parallel_give_the_same_answer():
    problem = Problem.from_qap(*np.random.default_rng(0).random((2, 90, 90)))
    one, three = (nk.match_graphs(problem, threads=count).targets for count in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_time_limit_ends_any_effort():
    problem = Problem.from_qap(*np.random.default_rng(0).random((2, 40, 40)))
    result = nk.match_graphs(problem, effort=1e9, time_limit=0.05)
    assert sorted(result.targets) == list(range(40))


def test_cancelling_ends_any_effort():
    context = nk.Context(progress=lambda *_: context.cancel())
    with pytest.raises(nk.CancelledError):
        nk.match_graphs(Problem.from_points(*jittered(15)[:2]), effort=1e9, context=context)
