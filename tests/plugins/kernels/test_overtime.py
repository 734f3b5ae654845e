import numpy as np
import pytest

import nearkin as nk
from benchmarks.graph_problems import jittered
from nearkin_plugins.kernels.assignments import assign
from nearkin_plugins.kernels.overtime import OverdueError, hurried_affinity


@pytest.fixture
def late():
    context = nk.Context()
    context.deadline = 0
    return context


def problem_of(count_a, count_b, outliers=False):
    a, b, _ = jittered(max(count_a, count_b))
    return nk.GraphProblem.from_points(a[:count_a], b[:count_b], outliers=outliers)


def test_only_a_matchers_long_products_are_given_up(late):
    small, large = problem_of(20, 20), problem_of(120, 120)
    assert hurried_affinity(small, "auto", late).matvec(np.ones(small.size)).all()
    assert large.affinity(late).matvec(np.ones(large.size)).all()
    with pytest.raises(OverdueError):
        hurried_affinity(large, "auto", late).matvec(np.ones(large.size))


@pytest.mark.parametrize("method", ["anneal", "rrwm", "spectral", "ipfp"])
def test_with_no_product_only_what_must_be_is_matched(method, late):
    assert len(nk.match_graphs(problem_of(120, 110), method=method, context=late).pairs) == 110
    assert not len(nk.match_graphs(problem_of(120, 110, True), method=method, context=late).pairs)


@pytest.mark.parametrize("shape", [(760, 750), (750, 760)])
def test_a_large_table_is_assigned_greedily(shape, late):
    problem = nk.GraphProblem.from_qap(*(np.zeros((size, size)) for size in shape))
    scores = np.random.default_rng(0).random(shape) + np.eye(*shape)
    targets = assign(problem, scores.ravel(), late)
    assert targets.tolist() == [*range(750), *[-1] * (shape[0] - 750)]
