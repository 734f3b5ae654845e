import numpy as np
from scipy.optimize import linear_sum_assignment

import nearkin as nk


def test_it_rounds_the_leading_eigenvector(level):
    problem = nk.GraphProblem.from_points(*np.random.default_rng(0).random((2, 9, 2)), scale=0.1)
    rows = np.arange(problem.size)
    leading = np.abs(np.linalg.eigh(problem.entries(rows[:, None], rows))[1][:, -1])
    wanted = linear_sum_assignment(leading.reshape(9, 9), maximize=True)[1]
    np.testing.assert_array_equal(nk.match_graphs(problem, method="spectral").targets, wanted)
