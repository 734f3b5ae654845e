import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk

Problem = nk.GraphProblem


def assert_multiplies(problem, method, rng):
    x, rows = rng.random(problem.size), rng.integers(problem.size, size=30)
    matrix = problem.entries(rows[:, None], np.arange(problem.size))
    found = problem.affinity(method=method).matvec(x)[rows]
    np.testing.assert_allclose(found, matrix @ x, rtol=2e-3, atol=3e-3)


@pytest.mark.parametrize("method", ["factored", "edge_pairs", "explicit"])
@pytest.mark.parametrize("edges", ["complete", "delaunay"])
def test_products_across_several_tiles_match_the_entries(method, edges, level):
    rng = np.random.default_rng(0)
    problem = Problem.from_points(rng.random((35, 2)), rng.random((41, 2)), edges=edges)
    assert_multiplies(problem, method, rng)


@given(
    st.integers(1, 12), st.integers(1, 12), st.floats(0.01, 10), st.integers(1, 3), st.booleans()
)
def test_products_of_any_graphs_match_the_entries(level, n_a, n_b, scale, channels, listed):
    rng = np.random.default_rng(n_a)
    a, b = (
        rng.normal(size=(n, n, channels)) * ((rng.random((n, n)) < 0.6) > np.eye(n))[..., None]
        for n in (n_a, n_b)
    )
    lists = rng.integers(n_b, size=(n_a, 3)) if listed else None
    problem = Problem.from_graphs(a, b, scale=scale, candidates=lists)
    for method in ["explicit", "edge_pairs", "factored"][: 1 if listed else 2 + (channels == 1)]:
        assert_multiplies(problem, method, rng)


def test_the_matrix_is_never_built():
    problem = Problem.from_points(*np.random.default_rng(0).random((2, 200, 2)))
    problem.affinity()
    tracemalloc.start()
    problem.affinity().matvec(np.ones((200, 200)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * problem.size**2 / 500


def test_large_products_are_the_same_on_any_threads():
    rng = np.random.default_rng(0)
    problem, x = Problem.from_points(*rng.random((2, 300, 2))), rng.random(300**2)
    one, three = (problem.affinity(nk.Context(threads=count)).matvec(x) for count in (1, 3))
    np.testing.assert_array_equal(one, three)
