import numpy as np
import pytest

import nearkin as nk
from nearkin import registry, testing


def failures(kind, run):
    class Plugin:
        pass

    setattr(Plugin, f"nearkin_{kind}", nk.hookimpl(lambda self: [nk.Method("faulty", run)]))
    with registry.isolated():
        nk.register(Plugin(), "faulty")
        return testing.failures(kind, "faulty")


def good(problem, context):
    return nk.match_graphs(problem, method="rrwm", context=context)


def upside_down(problem, options, context):
    return good(problem.replace(sense="max"), context)


def many_to_one(problem, options, context):
    return nk.Assignment(np.zeros(problem.n_a, int))


def keeps_clutter(problem, options, context):
    return nk.match_graphs(problem.replace(outliers=False), method="rrwm", context=context)


def gives_up(problem, options, context):
    return nk.Assignment(np.full(problem.n_a, -1)) if context.expired else good(problem, context)


def unseeded(problem, options, context):
    if problem.n_a != problem.n_b or problem.candidates is not None:
        return good(problem, context)
    return nk.Assignment(np.random.default_rng().permutation(problem.n_a))


@pytest.mark.parametrize(
    ("run", "check", "advice"),
    [
        (upside_down, "true_matches", "problem.sign"),
        (many_to_one, "awkward_problems", "one-to-one"),
        (keeps_clutter, "outliers", "without_outliers"),
        (gives_up, "no_time", "unmatched"),
        (unseeded, "behaviour", "context.seed"),
    ],
)
def test_a_faulty_matcher_is_told_what_to_mend(run, check, advice):
    assert advice in failures("graph_matchers", run)[check]


def with_diagonal(problem, options, context):
    return nk.Affinity(problem, problem.affinity(context).matvec)


def one_buffer(problem, options, context):
    multiply, out = problem.affinity(context).pairwise, np.empty(problem.size)
    return nk.Affinity(problem, lambda x: np.add(multiply(x), 0, out))


def in_place(problem, options, context):
    multiply = problem.affinity(context).pairwise
    return nk.Affinity(problem, lambda x: multiply(np.multiply(x, 2, x)) / 2)


@pytest.mark.parametrize(
    ("run", "check", "advice"),
    [
        (with_diagonal, "products", "diagonal"),
        (one_buffer, "fresh_results", "new one"),
        (in_place, "behaviour", "copy"),
    ],
)
def test_a_faulty_affinity_is_told_what_to_mend(run, check, advice):
    assert advice in failures("affinities", run)[check]
