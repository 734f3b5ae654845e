import numpy as np
import pytest

import nearkin as nk
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.passing import Passing
from nearkin_plugins.kernels.mrf.structure import with_structure

FORMS = [
    nk.Potts(0.3),
    nk.Truncated(0.2, 3),
    nk.Truncated(0.05, 20),
    nk.Truncated(0.05),
    nk.Truncated(0.02, 30, 2),
    nk.Truncated(0.002, 400, 2),
]


def plain_marginals(model, rounds=200):
    """Sum-product, from the definition."""
    potentials = {}
    for (i, j), costs in model.pair_factors():
        potentials[i, j], potentials[j, i] = np.exp(-costs), np.exp(-costs.T)
    messages = {arc: np.ones(model.label_count) for arc in potentials}

    def belief(site, without=None):
        into = [m for (i, j), m in messages.items() if j == site and i != without]
        odds = np.exp(-model.unary[site]) * np.prod(into, axis=0)
        return odds / odds.sum()

    for _ in range(rounds):
        for i, j in messages:
            messages[i, j] = belief(i, j) @ potentials[i, j]
    return np.array([belief(site) for site in range(len(model.unary))])


def assert_same_as_dense(model):
    for marginals in (False, True):
        fast, dense = (
            nk.infer(model, method="lbp", marginals=marginals, iterations=4, messages=messages)
            for messages in ("efficient", "dense")
        )
        assert np.array_equal(fast.labels, dense.labels)
        assert fast.residual == pytest.approx(dense.residual, abs=1e-9)
    assert np.allclose(fast.marginals, dense.marginals, atol=1e-10)


def test_sum_product_reaches_the_plain_fixed_point(level, complete):
    model = complete(4, 14, distinct=True)
    result = nk.infer(model, method="lbp", marginals=True, tolerance=1e-10)
    assert result.converged
    assert np.allclose(result.marginals, plain_marginals(model, 30), atol=1e-8)


@pytest.mark.parametrize("costs", FORMS, ids=repr)
def test_messages_over_distances_equal_the_dense_ones(level, costs):
    assert_same_as_dense(nk.MRF.grid(np.random.default_rng(0).random((4, 5, 37)), costs))


@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("constant", [1, np.inf])
@pytest.mark.parametrize("share", [0.02, 0.2])
def test_messages_over_lists_equal_the_dense_ones(level, complete, constant, distinct, share):
    assert_same_as_dense(complete(5, 75, constant, distinct, share=share))


def test_structure_is_found_in_dense_tables(complete):
    listed = complete(4, 20, distinct=True)
    tables = [listed.pairwise.dense(20), 3 + nk.Truncated(2, 9, 2).dense(20)[0]]
    for costs, form in zip(tables, (nk.RobustTruncated, nk.Truncated)):
        model = nk.MRF(listed.unary, listed.edges, costs)
        assert isinstance(with_structure(model).pairwise, form)
        assert with_structure(model).energy([3, 1, 9, 2]) == pytest.approx(
            model.energy([3, 1, 9, 2])
        )


def test_a_bipartite_graph_stores_half_the_messages():
    model = nk.MRF.grid(np.random.default_rng(0).random((5, 6, 4)), nk.Potts(0.3))
    half, whole = (nk.infer(model, method="lbp", marginals=True, damping=d) for d in (None, 0.3))
    assert 2 * half.message_bytes == whole.message_bytes
    assert np.allclose(half.marginals, whole.marginals, atol=1e-5)


def test_a_coarse_start_carries_evidence_across_a_grid():
    unary = np.zeros((33, 65, 3))
    unary[:, 0, :2] = 5
    model = nk.MRF.grid(unary, nk.Potts(1))
    coarse, plain = (
        nk.infer(model, method="lbp", iterations=2, levels=n, decode="beliefs") for n in (None, 1)
    )
    assert (coarse.labels == 2).all()
    assert (plain.labels[:, 10:] == 0).all()


def test_stopping_early_is_reported(complete):
    result = nk.infer(complete(6, 10), method="lbp", marginals=True, iterations=2)
    assert (result.converged, result.iterations) == (False, 2)
    assert result.residual > 1e-6


def test_a_time_limit_stops_a_sweep_half_way():
    model = nk.MRF.grid(np.random.default_rng(0).random((300, 300, 24)), nk.Truncated(1, 3))
    network = Network(model, nk.Context())
    passing = Passing(network, network.natural_order())
    with network.until_expiry(nk.Context.of(None, None, None, None, 1e-9)):
        passing.sweep(False)
    assert 0.01 < passing.messages.reshape(-1, 24).any(axis=1).mean() < 0.99
    assert len(passing.decode()) == 300 * 300

    found = nk.infer(model, method="lbp", time_limit=1e-9)
    assert found.iterations == 0
    np.testing.assert_array_equal(found.labels.ravel(), model.unary.argmin(axis=1))
