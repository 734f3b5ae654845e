"""The rules for MRF solvers. Each check passes over the problems that a method declines."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.mrf import (
    MRF,
    InferenceProblem,
    Labeling,
    Potts,
    RobustTruncated,
    Truncated,
    infer,
)
from nearkin.testing import dense_crf
from nearkin.testing.subject import Subject, require

_LOOPS = [[0, 1], [2, 1], [0, 2], [2, 3], [3, 4], [4, 0]]

check_crf_cleans_labels = dense_crf.check_crf_cleans_labels
check_crf_costs = dense_crf.check_crf_costs
check_crf_behaves = dense_crf.check_crf_behaves


def all_energies(model: MRF) -> Array:
    """Return the energy of every labelling of a tiny model, with an axis for each site."""
    counts = model.label_counts.tolist()
    total = np.zeros(counts)
    singles = [((site,), row[: counts[site]]) for site, row in enumerate(model.unary)]
    for sites, costs in (*singles, *model.pair_factors(), *model.factors):
        shape = [count if site in sites else 1 for site, count in enumerate(counts)]
        total = total + costs.transpose(np.argsort(sites)).reshape(shape)
    return total


def true_marginals(model: MRF) -> Array:
    """Return the (n, L) probabilities of a tiny, feasible model."""
    energies = all_energies(model)
    joint = np.exp(energies.min() - energies)
    marginals = np.zeros(model.unary.shape)
    for site, count in enumerate(joint.shape):
        marginals[site, :count] = np.moveaxis(joint, site, 0).reshape(count, -1).sum(axis=1)
    return np.asarray(marginals / joint.sum())


def _tiny_models(strength: float) -> list[MRF]:
    rng = np.random.default_rng(0)
    unary, tables = rng.normal(size=(5, 3)), strength * rng.normal(size=(6, 3, 3))
    ragged = [rng.normal(size=count) for count in (2, 4, 1, 3, 2)]
    triple = ([3, 0, 1], strength * rng.normal(size=(3, 2, 4)))
    return [
        MRF(unary, _LOOPS, tables),
        MRF(unary, _LOOPS, RobustTruncated.from_tables(tables, 0), evidence={3: 1}),
        MRF(unary, _LOOPS, Potts(strength), weights=rng.normal(size=6)),
        MRF(ragged, _LOOPS, Truncated(strength, 2, 2)),
        MRF(ragged, factors=[triple]),
        MRF.grid(rng.normal(size=(2, 3, 3)), Truncated(strength, 1.5)),
    ]


def _speckled() -> tuple[Array, MRF]:
    """Return labels in two halves, and a grid in which lone sites lean the wrong way."""
    y, x = np.indices((6, 12))
    truth = 2 * (x >= 6)
    unary = 3.0 * (truth[..., None] != np.arange(3))
    unary[(y % 3 == 1) & (x % 3 == 1), 1] = -0.5
    return truth, MRF.grid(unary, Potts(1))


def _solved(
    subject: Subject,
    models: Iterable[MRF],
    marginals: bool = False,
    iterations: int | None = None,
    time_limit: float | None = None,
) -> Iterator[tuple[MRF, Labeling]]:
    for model in models:
        problem = InferenceProblem(model, marginals, iterations)
        if subject.accepts(problem):
            context = Context(threads=1, time_limit=time_limit)
            found = subject.selection.run(problem, context, Labeling)
            yield model, _checked(model, found)


def _checked(model: MRF, found: Labeling) -> Labeling:
    count = math.prod(model.shape)
    require(found.labels.size == count, f"it gave {found.labels.size} labels for {count} sites")
    require(found.labels.dtype.kind in "iu", "give the labels as integers")
    labels = found.labels.ravel()
    counts = model.label_counts
    require(((labels >= 0) & (labels < counts)).all(), "a site got a label that it does not have")
    return found.replace(labels=labels.reshape(model.shape), _energy=model)


def check_smoothing(subject: Subject) -> None:
    """Neighbours overrule a lone site whose own costs lean the wrong way."""
    truth, model = _speckled()
    for _, found in _solved(subject, [model]):
        wrong = np.count_nonzero(found.labels != truth)
        require(
            not wrong, f"{wrong} labels are wrong; minimise the unary and pairwise costs together"
        )


def check_weak_coupling(subject: Subject) -> None:
    """Where the sites hardly interact, the optimum is found, for every form of cost."""
    for model, found in _solved(subject, _tiny_models(0.05)):
        least = all_energies(model).min()
        require(
            found.energy <= least + 1e-6,
            f"it found an energy of {found.energy:.6g} on an easy model whose least is {least:.6g}",
        )


def check_edge_direction(subject: Subject) -> None:
    """A table's rows belong to its edge's first site."""
    unary, table = [[0, 50, 50], [0, 0, 0]], np.array([[5, 0, 5], [5, 5, 0], [0, 5, 5]])
    for _, found in _solved(subject, [MRF(unary, [[0, 1]], table), MRF(unary, [[1, 0]], table.T)]):
        require(found.labels.tolist() == [0, 1], "read a table's rows as the edge's first site")


def check_bound(subject: Subject) -> None:
    """A bound, if one is given, is never above the least energy."""
    models = _tiny_models(2)
    for model, found in itertools.chain(
        _solved(subject, models), _solved(subject, models, iterations=1)
    ):
        least = all_energies(model).min()
        require(
            found.bound is None or found.bound <= least + 1e-6,
            f"its bound is {found.bound}, above the least energy, {least}; give None unless proved",
        )


def check_hard_constraints(subject: Subject) -> None:
    """Infinite and huge costs, and evidence, are respected."""
    unary, chain = np.tile([0.0, 1, 2], (5, 1)), [[0, 1], [1, 2], [2, 3], [3, 4]]
    models = [MRF(unary, chain, np.diag([cost] * 3), evidence={0: 2}) for cost in (np.inf, 1e9)]
    for _, found in _solved(subject, models):
        require(found.energy < 1e6, "it broke a hard constraint that is easy to keep")


def check_awkward_models(subject: Subject) -> None:
    """No sites, one site, one label, no edges, integer costs and no feasible labelling all work."""
    models = [
        MRF(np.zeros((0, 3))),
        MRF([[4, 1, 2]]),
        MRF(np.ones((5, 1)), _LOOPS, Potts()),
        MRF(np.zeros((5, 2), np.uint8), _LOOPS, np.zeros((2, 2), int)),
        MRF(np.zeros((5, 2)), _LOOPS, np.diag([np.inf] * 2)),
        MRF.grid(np.zeros((0, 4, 2)), Potts()),
        MRF.grid(np.eye(2, dtype=np.float32)[None], Potts(0.1)),
    ]
    for model, found in _solved(subject, models):
        require(
            math.isclose(found.energy, all_energies(model).min()),
            f"it missed the optimum of a trivial model, {model}",
        )


def check_marginals(subject: Subject) -> None:
    """Marginals are probabilities, in proportion to exp(-energy)."""
    for model, found in _solved(subject, _tiny_models(0.1), marginals=True):
        require(
            found.marginals is not None and found.marginals.size == model.unary.size,
            "give (n, L) marginals when problem.marginals is set, or decline such problems",
        )
        marginals = np.reshape(found.marginals, model.unary.shape)  # type: ignore[arg-type]
        require(
            (marginals >= 0).all() and np.allclose(marginals.sum(axis=-1), 1, atol=1e-4),
            "each site's marginals must be 0 or more, and sum to 1",
        )
        require(not marginals[np.isinf(model.unary)].any(), "give a forbidden label no probability")
        error = abs(marginals - true_marginals(model)).max()
        require(error < 0.04, f"its marginals are off by {error:.2f} on an easy model")


def check_limits(subject: Subject) -> None:
    """With no rounds or no time it still gives labels, and it never runs more rounds than asked."""
    models = [*_tiny_models(2), _speckled()[1]]
    list(_solved(subject, models, time_limit=0))
    for most in (0, 2):
        for _, found in _solved(subject, models, iterations=most):
            require((found.iterations or 0) <= most, "it ran more rounds than problem.iterations")


def check_behaviour(subject: Subject) -> None:
    """It is repeatable on any thread count, and leaves its model alone."""
    for model in (*_tiny_models(2), _speckled()[1]):
        if subject.accepts(InferenceProblem(model)):
            subject.behaves(lambda c, m=model: infer(m, method=subject.choice, context=c), model)  # type: ignore[misc]
