import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin as nk
from nearkin.testing.mrf_solvers import all_energies, true_marginals
from nearkin_plugins.gbp import GBP, regions
from nearkin_plugins.gbp.state import State
from nearkin_plugins.kernels.mrf.network import Network


def tables_after(model, rounds, **options):
    context = nk.Context()
    found = regions.found(model, False)
    state = State(Network(model, context), found, GBP(**options), False, context)
    for _ in range(rounds):
        state.advance()
    return state.tables


def cycle(length, size, seed=0):
    rng = np.random.default_rng(seed)
    edges = rng.permuted([[i, (i + 1) % length] for i in range(length)], axis=1)
    return nk.MRF(rng.normal(size=(length, size)), edges, 2 * rng.normal(size=(length, size, size)))


@pytest.mark.parametrize("updates", ["dual", "parent-to-child"])
@pytest.mark.parametrize(("constant", "distinct"), [(1, False), (1, True), (np.inf, False)])
def test_fast_messages_equal_the_dense_ones(level, complete, updates, constant, distinct):
    model = complete(5, 53, constant, distinct, share=0.1 if constant == 1 else 0.3)
    fast, dense = (
        tables_after(model, 4, updates=updates, messages=messages)
        for messages in ("efficient", "dense")
    )
    assert np.allclose(fast, dense, atol=1e-9)


@pytest.mark.parametrize("updates", ["dual", "parent-to-child"])
@given(st.integers(0, 2**32))
@settings(max_examples=8)
def test_fast_messages_equal_the_dense_ones_round_faces(level, updates, seed):
    rng = np.random.default_rng(seed)
    unary = np.where(rng.random((3, 3, 26)) < 0.1, np.inf, rng.normal(size=(3, 3, 26)))
    tables = rng.normal(size=(12, 26, 26))
    listed = nk.RobustTruncated.from_tables(tables, -1.3, bool(seed & 1))
    forbidding = np.where(tables > 1.8, np.inf, tables)
    model = nk.MRF.grid(unary, [listed, forbidding, nk.Truncated(0.5, 4)][rng.integers(3)])
    fast, dense = (
        tables_after(model, 3, updates=updates, messages=messages)
        for messages in ("efficient", "dense")
    )
    assert np.allclose(fast, dense, atol=1e-9)


def test_a_hub_does_not_multiply_the_search_for_regions():
    spokes = [(100_000, site) for site in range(200_001) if site != 100_000]
    model = nk.MRF(np.zeros((200_001, 1)), [*spokes, (5, 150_000)], nk.Potts())
    assert regions.found(model, False).tolist() == [[100_000, 5, 150_000, -1]]


def test_one_dual_update_closes_a_triangles_gap(level, complete):
    model = complete(3, 21)
    model = model.replace(unary=np.zeros((3, 21)))
    joint, context = all_energies(model), nk.Context()
    state = State(Network(model, context), regions.found(model, False), GBP(), False, context)
    state.advance()
    assert state.bound == pytest.approx(joint.min())


@pytest.mark.parametrize(("length", "size"), [(3, 4), (3, 16), (3, 27), (4, 3), (4, 25)])
def test_one_region_is_solved_exactly(level, length, size):
    model = cycle(length, size)
    least = all_energies(model).min()
    assert nk.infer(model, method="gbp").bound == pytest.approx(least)
    assert nk.infer(model, method="gbp", updates="parent-to-child").energy == pytest.approx(least)
    found = nk.infer(model, method="gbp", marginals=True, tolerance=1e-9).marginals
    assert np.allclose(found, true_marginals(model), atol=1e-6)


def test_the_dual_bound_only_rises_and_passes_that_of_trws(complete):
    model = complete(6, 12, share=0.2)
    bounds = [nk.infer(model, method="gbp", iterations=n).bound for n in range(8)]
    assert (np.diff(bounds) >= -1e-12).all()
    assert bounds[-1] > nk.infer(model, method="trws").bound + 0.1


def test_marginals_are_nearer_than_those_of_lbp():
    rng = np.random.default_rng(0)
    grid = nk.MRF.grid(rng.normal(0, 0.5, (4, 4, 3)), rng.normal(0, 0.8, (24, 3, 3)))
    strip = [(i, j) for i, j in itertools.combinations(range(9), 2) if j - i < 3]
    for model in grid, nk.MRF(rng.normal(size=(9, 3)), strip, rng.normal(size=(15, 3, 3))):
        exact, lbp, gbp = (
            nk.infer(model, method=m, marginals=True).marginals for m in ("exact", "lbp", "gbp")
        )
        assert abs(gbp - exact).max() < abs(lbp - exact).max() / 5


def test_given_regions_may_add_chords():
    model = cycle(5, 3)
    fan = [[0, 1, 2], [0, 2, 3], [0, 3, 4]]
    found = nk.infer(model, method="gbp", marginals=True, regions=fan, tolerance=1e-9).marginals
    assert np.allclose(found, true_marginals(model), atol=1e-6)
    with pytest.raises(nk.InputError, match="region 1 is"):
        nk.infer(model, method="gbp", regions=[[0, 1, 2], [0, 1, 5]])


@pytest.mark.parametrize("seed", range(3))
def test_hard_truncation_is_split_without_loss(complete, seed):
    model = complete(4, 30, np.inf, seed=seed, share=0.2)
    split, whole = (nk.infer(model, method="gbp", split=flag) for flag in (True, False))
    assert split.energy == pytest.approx(all_energies(model).min())
    assert split.message_bytes < whole.message_bytes / 5


def test_a_grid_keeps_one_message_for_each_inner_edge():
    model = nk.MRF.grid(np.zeros((4, 5, 2)), nk.Potts())
    _, cycles = regions.numbered(regions.found(model, False), model.edges)
    assert (len(cycles), regions.slots_of(cycles)[1]) == (12, 17)


def test_what_it_cannot_do_is_refused():
    with pytest.raises(nk.InputError, match="no marginals"):
        nk.infer(cycle(3, 2), method="gbp", marginals=True, updates="dual")
    with pytest.raises(nk.InputError, match="no factors"):
        nk.infer(nk.MRF(np.zeros((3, 2)), factors=[([0, 1, 2], np.ones((2, 2, 2)))]), method="gbp")
