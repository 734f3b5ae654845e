import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import nearkin as nk


def plain_ipfp(matrix, size):
    x, best = np.full(size**2, 1 / size), -np.inf
    for _ in range(50):
        targets = linear_sum_assignment((matrix @ x).reshape(size, size), maximize=True)[1]
        corner = np.eye(size)[targets].ravel()
        best, way = max(best, corner @ matrix @ corner), corner - x
        slope, curvature = x @ matrix @ way, way @ matrix @ way
        x = x + way * (1 if curvature >= 0 else min(1, -slope / curvature))
    return best


@pytest.mark.parametrize("seed", range(3))
def test_it_climbs_as_the_definition_does(seed):
    points = np.random.default_rng(seed).random((2, 9, 2))
    problem = nk.GraphProblem.from_points(*points, scale=0.1)
    rows = np.arange(problem.size)
    result = nk.match_graphs(problem, method="ipfp", affinity="explicit")
    assert result.objective == pytest.approx(plain_ipfp(problem.entries(rows[:, None], rows), 9))
