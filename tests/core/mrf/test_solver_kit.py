import types

import numpy as np
import pytest

import nearkin as nk
from nearkin import registry, testing
from nearkin.dispatch import Selection
from nearkin.method import NoOptions
from nearkin.testing.subject import Subject


def sound(problem, **changes):
    model = problem.model.replace(**changes)
    return nk.infer(model, method="exact", marginals=problem.marginals)


def altered(**changes):
    def run(problem):
        found = sound(problem)
        return found.replace(**{name: change(found) for name, change in changes.items()})

    return run


def transposing(problem):
    return sound(problem, edges=problem.model.edges[:, ::-1].copy())


def softening(problem):
    return sound(problem, unary=np.minimum(problem.model.unary, 0.5))


def scribbling(problem):
    problem.model.unary.base[...] += 1
    return sound(problem)


FAULTS = [
    ("smoothing", lambda p: nk.Labeling(p.model.unary.argmin(axis=1)), "costs together"),
    ("smoothing", altered(labels=lambda r: r.labels * 1.0), "as integers"),
    ("smoothing", altered(labels=lambda r: r.labels[1:]), "labels for 72 sites"),
    ("weak_coupling", altered(labels=lambda r: r.labels + 1), "does not have"),
    ("weak_coupling", altered(labels=lambda r: r.labels * 0), "on an easy model"),
    ("edge_direction", transposing, "first site"),
    ("bound", altered(bound=lambda r: r.energy + 0.1), "unless proved"),
    ("hard_constraints", softening, "hard constraint"),
    ("awkward_models", altered(labels=lambda r: r.labels * 0), "trivial model"),
    ("marginals", altered(marginals=lambda r: None), "or decline"),
    ("marginals", altered(marginals=lambda r: r.marginals * 2), "sum to 1"),
    ("marginals", altered(marginals=lambda r: r.marginals[::-1]), "off by"),
    ("limits", altered(iterations=lambda r: 3), "more rounds"),
    ("behaviour", scribbling, "changed its input"),
]


def run_checks(run, names, accepts=lambda problem: isinstance(problem.model, nk.MRF)):
    method = nk.Method("trial", run, accepts=accepts)
    plugin = types.SimpleNamespace(nearkin_mrf_solvers=nk.hookimpl(lambda: [method]))
    with registry.isolated(plugin):
        for name in names:
            testing.checks("mrf_solvers")[name](
                Subject(Selection("mrf_solvers", method, NoOptions()))
            )


@pytest.mark.parametrize(("check", "solver", "advice"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_faulty_solver_is_told_what_to_mend(check, solver, advice):
    with pytest.raises(testing.ConformanceError, match=advice):
        run_checks(lambda problem, options, context: solver(problem), [check])


def test_a_solver_of_dense_crfs_alone_is_checked_too():
    with pytest.raises(testing.ConformanceError, match="labels are wrong"):
        run_checks(
            lambda problem, options, context: nk.Labeling(problem.model.unary.argmin(axis=-1)),
            ["smoothing", "bound", "crf_cleans_labels"],
            lambda problem: isinstance(problem.model, nk.DenseCRF),
        )
