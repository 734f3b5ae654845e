import numpy as np
import pytest

import nearkin as nk
from benchmarks.graph_problems import accuracy, jittered, subgraphs
from nearkin_plugins.bp.field import field_of

Problem = nk.GraphProblem


@pytest.mark.parametrize("sizes", [(3, 5), (5, 3)])
@pytest.mark.parametrize("partial", [False, True])
def test_an_exact_solver_gives_the_optimum(sizes, partial):
    rng = np.random.default_rng(0)
    points = [rng.random((size, 2)) for size in sizes]
    lists = rng.integers(sizes[1], size=(sizes[0], 2)) if partial else None
    for problem in (
        Problem.from_points(*points, scale=0.2, candidates=lists),
        Problem.from_affinity(rng.normal(size=(15, 15)), *sizes, sense="min", partial=partial),
    ):
        found = nk.match_graphs(problem, method="bp", solver="exact", cutoff=0)
        assert found.objective == pytest.approx(nk.match_graphs(problem).objective)


def test_gbp_beats_lbp_on_subgraphs_in_little_memory():
    cases = [(Problem.from_points(a, b, scale=0.05), t) for a, b, t in subgraphs(60, 0.02)]
    lbp, gbp = (
        np.mean([accuracy(nk.match_graphs(p, method="bp", solver=s).targets, t) for p, t in cases])
        for s in ("lbp", "gbp")
    )
    assert gbp > lbp + 0.03 > 0.7
    mrf = field_of(cases[0][0], 0.01, nk.Context()).mrf
    assert isinstance(mrf.pairwise, nk.RobustTruncated)
    assert nk.infer(mrf, method="gbp").message_bytes < 3.5e6


def test_clashes_between_distant_sites_are_settled():
    a, b, truth = jittered(30)
    problem = Problem.from_points(a, b, edges="delaunay", scale=0.5)
    for iterations in (0, None):
        targets = nk.match_graphs(problem, method="bp", solver="lbp", iterations=iterations).targets
        assert sorted(targets) == list(range(30))
    assert accuracy(targets, truth) > 0.8


def test_tables_too_large_are_refused():
    with pytest.raises(nk.TooLargeError, match="anneal"):
        nk.match_graphs(Problem.from_points(*jittered(700)[:2]), method="bp")
