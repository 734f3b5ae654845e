import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import nearkin as nk
from nearkin_plugins.kernels.assignments import assign


@given(
    st.integers(1, 30),
    st.integers(1, 30),
    st.sampled_from([0.1, 0.5, 2]),
    st.booleans(),
    st.booleans(),
)
def test_the_total_is_the_highest(n_a, n_b, density, ties, partial):
    rng = np.random.default_rng(n_a * n_b)
    table = rng.normal(size=(n_a, n_b)).round(0 if ties else 9)
    mask = rng.random(table.shape) < density
    mask[0, 0] = True
    problem = nk.GraphProblem.from_graphs(
        np.zeros((n_a, n_a)), np.zeros((n_b, n_b)), candidates=None if mask.all() else mask
    )
    problem = problem.replace(partial=partial or problem.partial)
    chosen = problem.chosen(assign(problem, table[mask], nk.Context()))
    usable = np.where(mask, table, 0).clip(0) if problem.partial else table
    wanted = usable[linear_sum_assignment(usable, maximize=True)].sum()
    assert table[chosen.a, chosen.b].sum() == pytest.approx(wanted)


@pytest.mark.parametrize("shape", [(760, 750), (750, 760)])
def test_a_large_table_of_costs_is_matched_in_full(shape):
    table = -np.random.default_rng(0).random(shape)
    problem = nk.GraphProblem.from_qap(*(np.zeros((size, size)) for size in shape))
    chosen = problem.chosen(assign(problem, table.ravel(), nk.Context()))
    wanted = table[linear_sum_assignment(table, maximize=True)].sum()
    assert table[chosen.a, chosen.b].sum() == pytest.approx(wanted)
