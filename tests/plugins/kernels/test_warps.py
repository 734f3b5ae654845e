import numpy as np
import pytest

import nearkin as nk
from benchmarks import graph_problems as problems
from benchmarks.graph_problems import accuracy


def right(pairs, method="rrwm", **posing):
    found = (nk.GraphProblem.from_points(a, b, **posing) for a, b, _ in pairs)
    targets = (nk.match_graphs(problem, method=method).targets for problem in found)
    return np.mean([accuracy(t, pair[2]) for t, pair in zip(targets, pairs)])


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_bent_shape_is_rematched(dimension):
    pairs = [problems.bent(30, 5, seed, dimension) for seed in range(8)]
    assert right(pairs) > 0.9
    assert right(pairs) > right(pairs, outliers=False)


def test_an_upright_shape_is_found_at_another_size():
    rng = np.random.default_rng(0)
    pairs = [problems.shuffled(a, 2.5 * a + 9, 30, rng) for a in rng.random((4, 30, 2))]
    assert right(pairs) == 1
    assert right(pairs, outliers=False) < 0.5


def test_a_part_that_moved_away_keeps_its_matches():
    rng = np.random.default_rng(0)
    moves = np.where(np.arange(40)[:, None] < 25, 0, (2, 0.5)) + rng.normal(0, 0.01, (40, 2))
    assert right([problems.shuffled(a, a + moves, 40, rng) for a in rng.random((6, 40, 2))]) > 0.9


def test_descriptors_are_not_overruled():
    a, b, truth = problems.bent(30, 0, 0)
    truth[:2] = truth[1::-1]
    looks = np.eye(30)[truth], np.eye(30)
    problem = nk.GraphProblem.from_points(a, b, descriptors=looks, descriptor_weight=100)
    targets = nk.match_graphs(problem).targets
    assert np.all((targets == truth) | (targets < 0))


@pytest.mark.parametrize("shape", [(1, 0), (0, 0), (1e-9, 1), (1e90, 1e90)])
def test_flat_and_huge_sets_give_an_assignment(shape):
    a, b = np.random.default_rng(0).random((2, 12, 2)) * shape
    result = nk.match_graphs(nk.GraphProblem.from_points(a, b), method="rrwm")
    assert len(result.pairs) >= 6


@pytest.mark.parametrize(("kept", "floor"), [(30, 1), (25, 0.96), (20, 0.93)])
@pytest.mark.parametrize("method", ["auto", "rrwm"])
def test_the_defaults_follow_the_house_round(data, method, kept, floor):
    assert right(list(problems.house(kept, 28)), method) >= floor
