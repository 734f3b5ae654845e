"""The checks for filters, flow and dense CRFs each catch the mistake that they are for."""

import attrs
import numpy as np
import pytest

import nearkin as nk
from nearkin import registry, testing
from nearkin.dispatch import Selection
from nearkin.method import NoOptions
from nearkin.testing import dense_crf, motion
from nearkin.testing.filters import true_sums
from nearkin.testing.subject import Subject


@attrs.frozen(eq=False, repr=False)
class Faulty(nk.Filter):
    fault: str

    def sums(self, values, out, context):
        problem, fault = self.problem, self.fault
        points = problem.positions.columns().T
        if fault == "narrow":
            problem = nk.FilterProblem(points * np.sqrt(2))
        elif fault == "features alone":
            problem = nk.FilterProblem(np.c_[problem.positions.features, np.zeros(len(points))])
        elif fault == "wraps":
            problem = nk.FilterProblem(points % 65536)
        elif fault == "ignores queries":
            problem = nk.FilterProblem(points, points[: len(out)])
        elif fault == "random":
            out[:] = np.random.default_rng().random(out.shape)
            return
        out[:] = true_sums(problem, values)[:, :-1]
        if fault == "doubles":
            out *= 2
        elif fault == "16 channels":
            out[:, 16:-1] = 0
        elif fault == "skips itself":
            out -= values


def run_check(kind, check, run):
    method = nk.Method("mine", lambda problem, options, context: run(problem))

    class Plugin:
        pass

    setattr(Plugin, f"nearkin_{kind}", staticmethod(nk.hookimpl(lambda: [method])))
    with registry.isolated():
        nk.register(Plugin)
        check(Subject(Selection(kind, method, NoOptions())))


@pytest.mark.parametrize(
    ("name", "fault", "advice"),
    [
        ("means", "narrow", "weigh by"),
        ("grids", "features alone", "columns"),
        ("sums", "doubles", "scale them"),
        ("queries", "ignores queries", "readout"),
        ("channels", "16 channels", "19 channels"),
        ("far_positions", "wraps", "no key wrap"),
        ("few_points", "skips itself", "1 points"),
        ("behaves", "random", "seed"),
    ],
)
def test_a_faulty_filter_is_caught(name, fault, advice):
    with pytest.raises(testing.ConformanceError, match=advice):
        run_check("filters", testing.checks("filters")[name], lambda p: Faulty(p, fault))


def flow_of(problem):
    return nk.flow(problem.source, problem.target, method="flow").offsets


@pytest.mark.parametrize(
    ("name", "offsets", "advice"),
    [
        ("shift", lambda p: flow_of(p)[..., ::-1], "dx, dy"),
        ("shift", lambda p: flow_of(p).round(), "unrounded"),
        ("frames", lambda p: flow_of(p) * (p.source.max() > 1), "any range"),
        ("behaves", lambda p: flow_of(p) + np.random.default_rng().random(), "seed"),
    ],
)
def test_a_faulty_flow_is_caught(name, offsets, advice):
    check = getattr(motion, f"check_flow_{name}")
    with pytest.raises(testing.ConformanceError, match=advice):
        run_check("field_solvers", check, lambda problem: nk.Field(offsets(problem)))


def as_potts(model):
    kernels = tuple(kernel.replace(compatibility=None) for kernel in model.kernels)
    return nk.infer(model.replace(kernels=kernels), method="meanfield").labels


@pytest.mark.parametrize(
    ("name", "labels", "advice"),
    [
        ("cleans_labels", lambda model: model.unary.argmin(axis=-1), "use model.kernels"),
        ("costs", lambda model: np.zeros(model.shape, int), "infinite"),
        ("costs", as_potts, "compatibility"),
        ("behaves", lambda model: np.random.default_rng().integers(3, size=model.shape), "seed"),
    ],
)
def test_a_faulty_crf_solver_is_caught(name, labels, advice):
    check = getattr(dense_crf, f"check_crf_{name}")
    with pytest.raises(testing.ConformanceError, match=advice):
        run_check("mrf_solvers", check, lambda problem: nk.Labeling(labels(problem.model)))
