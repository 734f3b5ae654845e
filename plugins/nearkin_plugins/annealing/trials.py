"""Runs searches, each longer than the last, until they agree or the budget is spent."""

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel
from nearkin_plugins.annealing import Anneal, _kernels
from nearkin_plugins.annealing.model import Model, model_of
from nearkin_plugins.kernels.outliers import without_outliers

_WORK_PER_CALL = 2e7
_HOT, _COLD = 0.2, 0.01


def _trial(
    model: Model, start: Array | None, sweeps: float, number: int, context: nk.Context
) -> tuple[float, Array]:
    search = _kernels.Search(model, context.seed, number)
    at_once = 1 + int(_WORK_PER_CALL / (model.column_work + model.size / 8 + 50))
    if start is not None:
        for first in range(0, model.n_a, at_once):
            context.check()
            search.place(start, first, min(first + at_once, model.n_a))
    while search.grow(at_once):
        context.check()
    visits = int(sweeps * model.n_a)
    decay = (_COLD / _HOT) ** (1 / max(visits, 1))
    search.temperature = 1e-2
    for done in range(0, visits, at_once):
        context.check()
        if context.expired:
            break
        search.anneal(min(at_once, visits - done), _HOT * decay**done, decay)
    for _ in range(20):
        context.check()
        if not search.anneal(model.n_a, 0, 1):
            break
    return search.best_score, search.best


def solve(problem: nk.GraphProblem, options: Anneal, context: nk.Context) -> nk.Assignment:
    """Return the best assignment that any search met."""
    model, start = model_of(problem, context), None
    if isinstance(problem.pairwise, EdgeKernel):
        start = nk.match_graphs(problem, method=options.start, context=context).targets
    found = [_trial(model, start, 0, 0, context)]
    found += [_trial(model, None, 200 * options.effort, k, context) for k in range(1, 4)]
    return without_outliers(problem, max(found, key=lambda f: f[0])[1])
