"""Every solver, on small models of every form, against the energies of all labellings."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin as nk
from nearkin.testing.mrf_solvers import all_energies, true_marginals

SEEDS = st.integers(0, 2**32)


def pairwise(rng, count, size, scale, hard):
    tables = rng.normal(size=(count, size, size)) * scale
    distinct = bool(rng.integers(2))
    sparse = np.where(rng.random(tables.shape) < 0.7, np.inf, tables)
    weight = rng.choice([scale, scale, -scale, hard])
    return [
        tables,
        np.where(rng.random(tables.shape) < 0.3, hard, tables),
        nk.Truncated(weight, rng.choice([1, 2.5, 5, np.inf]), rng.choice([1, 2, 0.5])),
        nk.RobustTruncated.from_tables(tables, -scale, distinct),
        nk.RobustTruncated.from_tables(sparse, hard, distinct),
        nk.Truncated(scale, 3, rng.choice([1, 2])).dense(size)[0],
    ][rng.integers(6)]


def random_model(seed, tree=False):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 3, 5, 13, 17])
    count = rng.integers(1, 7 if size < 6 else 5)
    scale, hard = rng.choice([1, 1, 30, 1e-3]), rng.choice([np.inf, np.inf, 1e9, 1e30])
    edges = [pair for pair in itertools.combinations(range(count), 2) if rng.random() < 0.8]
    if tree:
        edges = [(site, rng.integers(site)) for site in range(1, count)]
    edges = rng.permuted(np.array(edges, int).reshape(-1, 2), axis=1)
    unary = np.where(rng.random((count, size)) < 0.1, hard, rng.normal(size=(count, size)) * scale)
    if count == 4 and not tree and rng.random() < 0.5:
        return nk.MRF.grid(unary.reshape(2, 2, size), pairwise(rng, 4, size, scale, hard))
    factors = []
    if count > 2 and not tree and rng.random() < 0.2:
        factors = [(rng.permutation(count)[:3], rng.normal(size=(size,) * 3) * scale)]
    weights = rng.integers(0, 4, len(edges)) if rng.random() < 0.4 else None
    costs = pairwise(rng, len(edges), size, scale, hard)
    return nk.MRF(unary, edges, costs, weights=weights, factors=factors)


@settings(max_examples=60)
@given(SEEDS)
def test_exact_gives_the_optimum_and_the_marginals(seed):
    model = random_model(seed)
    least, result = all_energies(model).min(), nk.infer(model, method="exact", marginals=True)
    assert result.energy == result.bound == pytest.approx(least)
    if least < 1e6:
        assert np.allclose(result.marginals.reshape(model.unary.shape), true_marginals(model))


@pytest.mark.parametrize("method", ["lbp", "gbp", "trws"])
@given(SEEDS)
def test_bounds_are_true_and_constraints_are_kept(level, method, seed):
    model = random_model(seed)
    if method == "gbp":
        model = model.replace(factors=())
    least, result = all_energies(model).min(), nk.infer(model, method=method)
    assert result.bound is None or result.bound <= least + 1e-7 * (1 + abs(least))
    assert result.feasible == (least < np.inf)
    assert (result.energy < 1e8) == (least < 1e8)


@pytest.mark.parametrize("method", ["lbp", "gbp", "trws"])
@given(SEEDS)
def test_messages_are_exact_on_a_tree(level, method, seed):
    model = random_model(seed, tree=True)
    least = all_energies(model).min()
    if least < 1e6:
        assert nk.infer(model, method=method).energy == pytest.approx(least)
        if method != "trws":
            found = nk.infer(model, method=method, marginals=True, damping=0).marginals
            assert np.allclose(found, true_marginals(model), atol=1e-5)


@pytest.mark.parametrize("method", ["exact", "lbp", "gbp", "trws"])
def test_an_infeasible_model_is_reported(method):
    odd_cycle = nk.MRF(
        np.zeros((5, 2)), [[i, (i + 1) % 5] for i in range(5)], np.diag([np.inf] * 2)
    )
    result = nk.infer(odd_cycle, method=method)
    assert (result.feasible, result.bound) == (False, np.inf)
    assert "feasible=False" in repr(result)


@pytest.mark.parametrize("cost", [np.inf, 1e9])
@pytest.mark.parametrize("method", ["lbp", "gbp", "trws"])
def test_a_colouring_is_found_though_all_beliefs_tie(method, cost):
    rng = np.random.default_rng(0)
    planted = rng.integers(0, 3, 40)
    pairs = np.argwhere(np.triu((planted != planted[:, None]) & (rng.random((40, 40)) < 0.2)))
    assert (
        nk.infer(nk.MRF(np.zeros((40, 3)), pairs, np.diag([cost] * 3)), method=method).energy == 0
    )


@pytest.mark.parametrize("method", ["lbp", "gbp", "trws"])
def test_cancelling_stops_a_solver(method):
    model = nk.MRF.grid(np.random.default_rng(0).random((30, 30, 4)), nk.Potts(0.4))
    context = nk.Context(progress=lambda *_: context.cancel())
    with pytest.raises(nk.CancelledError):
        nk.infer(model, method=method, iterations=10**9, tolerance=0, context=context)
