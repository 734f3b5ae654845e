import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from benchmarks import middlebury
from nearkin_plugins.trws.graph import Graph
from nearkin_plugins.trws.grid import Grid

FORMS = [
    nk.Potts(9),
    nk.Truncated(4, 3),
    nk.Truncated(1),
    nk.Truncated(2, 7, 2),
    nk.Truncated(1, power=2),
]


def grid(costs, height=37, width=9, size=7, seed=0, dtype=np.int32):
    rng = np.random.default_rng(seed)
    return nk.MRF.grid(
        rng.integers(0, 40, (height, width, size)).astype(dtype),
        costs,
        horizontal=rng.integers(0, 3, (height, width - 1)) + np.eye(height, width - 1),
        vertical=rng.integers(1, 3, (height - 1, width)),
    )


def plain_bounds(model, rounds):
    """TRW-S on a grid, from the definition: each row and column is a chain."""
    tables, bounds = {}, []
    for (i, j), costs in model.pair_factors():
        tables[i, j], tables[j, i] = costs, costs.T
    messages = {arc: np.zeros(model.label_count) for arc in tables}
    sites, around = range(len(model.unary)), [[] for _ in model.unary]
    for i, j in tables:
        around[i].append(j)
    for sign in (1, -1) * rounds:
        bounds.append(0)
        for i in sites[::sign]:
            half = (model.unary[i] + sum(messages[j, i] for j in around[i])) / 2
            onward = [j for j in around[i] if (j - i) * sign > 0]
            bounds[-1] += (2 - len(onward)) * half.min()
            for j in onward:
                sent = ((half - messages[j, i])[:, None] + tables[i, j]).min(axis=0)
                messages[i, j] = sent - sent.min()
                bounds[-1] += sent.min()
    return bounds[1::2]


@pytest.mark.parametrize("costs", FORMS, ids=repr)
def test_strips_give_the_bounds_of_a_raster_scan(level, costs):
    model = grid(costs, width=5)
    model = model.replace(unary=model.unary // 8)  # Low enough that no cost is capped.
    wanted = plain_bounds(model, 3)
    for fixed_point, tolerance in ((False, 1e-5), (True, 1e-2)):
        engine = Grid(model, nk.Context(), fixed_point)
        assert [engine.sweep(0) for _ in wanted] == pytest.approx(wanted, rel=tolerance)


@given(
    st.sampled_from(FORMS),
    st.tuples(st.integers(2, 70), st.integers(2, 6), st.integers(2, 70), st.integers(0, 9)),
    st.sampled_from([np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64]),
)
def test_a_grids_own_energy_is_the_models(level, costs, sizes, dtype):
    model = grid(costs, *sizes, dtype)
    engine = Grid(model, nk.Context())
    bound = engine.sweep(0)
    engine.decode()
    assert engine.energy == pytest.approx(model.energy(engine.labels.reshape(model.shape)))
    assert bound <= engine.energy


@pytest.mark.parametrize("costs", FORMS, ids=repr)
def test_a_narrow_grid_is_solved_as_exact_solves_it(costs):
    model = grid(costs, 20, 3)
    result, least = nk.infer(model, method="trws"), nk.infer(model, method="exact").energy
    assert 0.99 * least <= result.bound <= least == result.energy


@pytest.mark.parametrize(
    ("change", "whole"),
    [(0, True), (0.5, True), (np.inf, True), (1e6, True), (0.1, False), (1e-9, False)],
)
def test_fixed_point_is_used_only_where_it_holds_every_cost(level, change, whole):
    model = grid(nk.Truncated(4, 3))
    unary = model.unary.astype(float)
    unary[-1] = 0
    unary[-1, -1] = change
    assert (Grid(model.replace(unary=unary), nk.Context()).unary.dtype == np.int16) == whole


def test_large_or_uneven_weights_leave_fixed_point():
    for costs in (nk.Truncated(5000, 3), nk.Truncated(0.3, 3), nk.Truncated(4, 2.5)):
        assert Grid(grid(costs), nk.Context()).unary.dtype == np.float32


def test_evidence_holds_on_a_grid():
    model = grid(nk.Potts(50), 30, 30).observe({0: 1, 1: 2, 31: 3})
    assert nk.infer(model).labels.ravel()[[0, 1, 31]].tolist() == [1, 2, 3]


def test_the_bound_only_rises_on_any_graph(complete):
    engine = Graph(complete(7, 15), nk.Context())
    assert (np.diff([engine.sweep(0) for _ in range(10)]) > -1e-12).all()


def test_the_polish_lowers_the_energy():
    model = grid(nk.Potts(9), 60, 60)
    rough, polished = (nk.infer(model, method="trws", polish=flag) for flag in (False, True))
    assert polished.bound <= polished.energy < rough.energy


def test_tsukuba_ends_below_alpha_expansion(data):
    result = nk.infer(
        middlebury.model("tsukuba", *middlebury.arrays(data / "middlebury_mrf", "tsukuba"))
    )
    assert 365_000 < result.bound <= 369_218 <= result.energy < 371_297
