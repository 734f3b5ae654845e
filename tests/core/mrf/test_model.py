import itertools
import pickle

import numpy as np
import pytest

import nearkin as nk
from nearkin.testing.mrf_solvers import all_energies

UNARY = np.arange(9.0).reshape(3, 3)
TABLE = np.array([[0.0, 1, 2], [3, 4, 5], [6, 7, 8]])


def test_a_grids_energy_follows_the_definition():
    rng = np.random.default_rng(0)
    unary, labels = rng.random((4, 5, 6)), rng.integers(0, 6, (4, 5))
    across, down = rng.random((4, 4)), rng.random((3, 5))
    model = nk.MRF.grid(unary, nk.Truncated(3, 7, 2), horizontal=across, vertical=down)
    wanted = np.take_along_axis(unary, labels[..., None], 2).sum()
    for weights, axis in ((across, 1), (down, 0)):
        wanted += (weights * 3 * np.minimum(np.diff(labels, axis=axis) ** 2, 7)).sum()
    assert model.energy(labels) == pytest.approx(wanted)


def test_repeated_edges_add_up_and_reversal_transposes():
    model = nk.MRF(UNARY, [[0, 1], [1, 0], [0, 1]], TABLE, weights=[1, 2, 4])
    assert len(model.edges) == 1
    for a, b in itertools.product(range(3), repeat=2):
        wanted = UNARY[0, a] + UNARY[1, b] + UNARY[2, 0] + 5 * TABLE[a, b] + 2 * TABLE[b, a]
        assert model.energy([a, b, 0]) == wanted


@pytest.mark.parametrize("distinct", [False, True])
def test_lists_cost_what_their_truncated_tables_do(distinct):
    tables = np.random.default_rng(0).random((3, 3, 3))
    dense = np.minimum(tables, 0.5) + np.diag([np.inf if distinct else 0] * 3)
    edges = [[0, 1], [2, 1], [0, 2]]
    listed = nk.MRF(UNARY, edges, nk.RobustTruncated.from_tables(tables, 0.5, distinct))
    wanted = all_energies(nk.MRF(UNARY, edges, dense))
    for labels in np.ndindex(3, 3, 3):
        assert listed.energy(labels) == pytest.approx(wanted[labels])


def test_evidence_rules_out_the_other_labels():
    model = nk.MRF(UNARY, evidence={1: 2})
    assert (model.energy([0, 2, 0]), model.energy([0, 1, 0])) == (11, np.inf)
    assert nk.infer(model.observe({0: 1})).labels.tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nk.MRF(UNARY, [[0, 1], [1, 3]], TABLE), r"edge 1 is \(1, 3\)"),
        (lambda: nk.MRF(UNARY, [[2, 2]], TABLE), r"edge 0 is \(2, 2\)"),
        (lambda: nk.MRF(UNARY, [[0, 1]]), "pairwise is missing"),
        (lambda: nk.MRF(UNARY, [[0, 1]], TABLE[:2]), "pairwise has shape"),
        (lambda: nk.MRF([[0, 1], [0, np.nan]]), "nan in row 1"),
        (lambda: nk.MRF([[0, -np.inf]]), "-inf in row 0"),
        (lambda: nk.MRF(UNARY, evidence={0: 3}), "no such pair"),
        (lambda: nk.MRF(UNARY, factors=[([0, 1], np.zeros(3))]), "factor 0 has shape"),
        (lambda: nk.MRF.grid(np.zeros((2, 3, 2)), TABLE[:2, :2], vertical=[[1]]), "vertical"),
        (lambda: nk.RobustTruncated([[0, 1]], [3], constant=2), "above the constant"),
        (lambda: nk.RobustTruncated([[0, 1], [0, 1]], 1, constant=2), "again in row 1"),
        (lambda: nk.MRF(UNARY, [[0, 1]], nk.RobustTruncated([[0, 5]], 1, 2)), "names label 5"),
        (lambda: nk.Truncated(cap=-1), "cap is -1"),
        (lambda: nk.MRF(UNARY).energy([0, 0, 3]), "3 at site 2"),
        (lambda: nk.infer(UNARY), "wanted an MRF"),
        (lambda: nk.infer(nk.MRF(UNARY), iterations=-1), "iterations is -1"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nk.InputError, match=message):
        make()


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "u4", "i8", "f2", ">f4", "f8"])
def test_any_dtype_and_layout_gives_the_same_labels(dtype):
    unary = np.random.default_rng(0).integers(0, 60, (9, 11, 5))

    def solve(costs):
        return nk.infer(nk.MRF.grid(costs, nk.Truncated(7, 2)), method="trws").labels

    assert np.array_equal(solve(np.asfortranarray(unary, dtype)), solve(unary))


def test_models_and_results_pickle():
    model = pickle.loads(pickle.dumps(nk.MRF(UNARY, [[0, 1]], nk.Potts(2), evidence={1: 1})))
    assert pickle.loads(pickle.dumps(nk.infer(model))).energy == 11
