import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import nearkin as nk
from benchmarks.graph_problems import accuracy, cluttered, house, jittered

Problem = nk.GraphProblem
METHODS = ["anneal", "rrwm", "spectral", "ipfp", "bp"]
RNG = np.random.default_rng(0)
A, B = RNG.random((2, 6, 2))


def matrix_of(problem):
    rows = np.arange(problem.size)
    return problem.entries(rows[:, None], rows)


@pytest.mark.parametrize("dimension", [2, 3])
def test_points_have_the_affinity_of_the_definition(dimension):
    rng = np.random.default_rng(1)
    a, b = rng.random((4, dimension)), rng.random((5, dimension))
    gaps = cdist(a, a)[:, None, :, None] - cdist(b, b)[None, :, None, :]
    apart = ~np.eye(4, dtype=bool)[:, None, :, None] & ~np.eye(5, dtype=bool)[None, :, None, :]
    wanted = (np.exp(-((gaps / 0.3) ** 2)) * apart).reshape(20, 20)
    problem = Problem.from_points(a, b, scale=0.3)
    np.testing.assert_allclose(matrix_of(problem), wanted, atol=1e-12)
    x = np.eye(5)[[4, 0, 2, 1]].ravel()
    assert problem.objective([4, 0, 2, 1]) == pytest.approx(x @ wanted @ x)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_a_matrix_that_is_not_symmetric_keeps_its_objective(form):
    matrix = np.random.default_rng(2).normal(size=(12, 12))
    problem = Problem.from_affinity(form(matrix), 3, 4)
    x = np.eye(4)[[3, 0, 1]].ravel()
    assert problem.objective([3, 0, 1]) == pytest.approx(x @ matrix @ x)


def test_a_matrix_over_lists_follows_the_order_of_the_lists():
    problem = Problem.from_affinity(np.diag([1, 2, 4, 8]), 2, 3, candidates=[[2, 0], [1, 0]])
    assert [problem.objective(t) for t in ([2, 1], [0, 1], [-1, 0])] == [5, 6, 8]


def test_quadratic_assignment_counts_diagonals_and_both_directions():
    flows, distances = np.random.default_rng(3).integers(-5, 9, (2, 5, 5))
    targets = [2, 4, 0, 1, 3]
    wanted = (flows * distances[np.ix_(targets, targets)]).sum()
    assert Problem.from_qap(flows, distances).objective(targets) == wanted


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_arrays_sparse_matrices_and_networkx_pose_one_problem(kind):
    weights = np.triu(np.random.default_rng(4).random((6, 6)), 1).round(1)
    weights[:, 5] = 0  # An isolated node.
    weights = weights if kind is nx.DiGraph else weights + weights.T
    forms = weights, sparse.csr_array(weights), nx.from_numpy_array(weights, create_using=kind)
    first, *others = (matrix_of(Problem.from_graphs(form, form)) for form in forms)
    assert first.shape == (36, 36)
    for other in others:
        np.testing.assert_allclose(other, first)


def test_descriptors_settle_what_a_symmetric_shape_cannot():
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    problem = Problem.from_points(square, square, descriptors=(np.eye(4), np.eye(4)[[1, 2, 3, 0]]))
    assert nk.match_graphs(problem).targets.tolist() == [3, 0, 1, 2]


def test_candidates_come_as_a_count_a_table_a_mask_or_a_search_result():
    looks = np.random.default_rng(5).random((2, 6, 4))
    found = nk.build_index(looks[1]).search(looks[0], k=2)
    mask = np.zeros((6, 6), bool)
    np.put_along_axis(mask, found.indices, True, axis=1)
    for given in (2, found, found.indices, mask, sparse.csr_array(mask)):
        problem = Problem.from_points(A, B, descriptors=tuple(looks), candidates=given)
        np.testing.assert_array_equal(problem.candidates, np.argwhere(mask))


@pytest.mark.parametrize("edges", ["complete", "delaunay", "knn"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 5.4e6)])
def test_the_default_scale_follows_the_units(edges, unit, offset):
    a, b, truth = jittered(16, jitter=0)
    problem = Problem.from_points(a * unit + offset, b * unit, edges=edges)
    np.testing.assert_array_equal(nk.match_graphs(problem).targets, truth)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sizes", [(0, 0), (0, 3), (3, 0)])
def test_an_empty_graph_has_no_matches(method, sizes):
    result = nk.match_graphs(Problem.from_points(A[: sizes[0]], B[: sizes[1]]), method=method)
    assert (result.targets.tolist(), result.objective) == ([-1] * sizes[0], 0)
    assert result.draw().size == (1000, 500)


def test_clutter_on_both_sides_comes_back_as_outliers():
    a, b, truth = cluttered(20, 8, 0.002)
    result = nk.match_graphs(problem := Problem.from_points(a, b))
    assert np.mean(result.targets == truth) > 0.9
    assert len(result.outliers) == len(result.outliers_b) >= 7
    assert result.objective == pytest.approx(problem.objective(result.targets))
    assert not result.confidence[result.outliers].any()
    assert pickle.loads(pickle.dumps(result)).pairs.tolist() == result.pairs.tolist()


def test_clutter_that_is_kept_has_the_lower_confidence():
    a, b, truth = cluttered(20, 8, 0.002)
    result = nk.match_graphs(Problem.from_points(a, b, scale=0.02))
    assert not len(result.outliers)
    assert result.confidence[truth < 0].mean() + 0.3 < result.confidence[truth >= 0].mean()


@pytest.mark.parametrize("method", ["rrwm", "anneal"])
def test_the_whole_house_is_matched(method, data):
    for a, b, truth in house(30, step=40):
        result = nk.match_graphs(Problem.from_points(a, b, scale=50), method=method)
        assert accuracy(result.targets, truth) == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Problem.from_points(A * np.nan, B), "nan in row 0"),
        (lambda: Problem.from_points(A, np.ones((4, 3))), "shape"),
        (lambda: Problem.from_points(A, B, scale=0), "scale is 0"),
        (lambda: Problem.from_points(A, B, scale=1e-300), "too small"),
        (lambda: Problem.from_points(A, B, edges="all"), "delaunay"),
        (lambda: Problem.from_points(A, B, candidates=3), "needs descriptors"),
        (lambda: Problem.from_points(A, B, candidates=np.full((6, 1), 6)), "0 to 5"),
        (lambda: Problem.from_points(*np.zeros((2, 10**5, 2))), "candidates"),
        (lambda: Problem.from_graphs(np.eye(3), np.eye(3)), "itself"),
        (lambda: Problem.from_affinity(np.ones((5, 5)), 2, 3), r"\(6, 6\)"),
        (lambda: Problem.from_affinity(np.full((4, 4), np.inf), 2, 2), "infinite reward"),
        (lambda: Problem.from_qap(np.ones((2, 3)), np.ones((3, 3))), "flows"),
        (lambda: Problem.from_points(A, B).objective([0, 0, 1, 2, 3, 4]), "more than once"),
        (lambda: nk.match_graphs(A), "GraphProblem"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(nk.Error, match=words):
        call()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_the_size_of_a_matrix_s_entries_changes_nothing(method, unit):
    true = np.eye(4)[[2, 0, 3, 1]].ravel()
    problem = Problem.from_affinity((np.outer(true, true) + 0.1) * unit, 4, 4)
    assert nk.match_graphs(problem, method=method).targets.tolist() == [2, 0, 3, 1]
