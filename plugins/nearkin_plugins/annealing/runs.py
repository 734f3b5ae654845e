"""One run: keep some matches, complete them greedily, anneal, and climb to a local optimum."""

from typing import NamedTuple

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.annealing import _kernels
from nearkin_plugins.annealing.model import Model

#: The share of visits that end in a move for the worse, as a run ends.
_COLD = 0.05
_WORK_PER_CALL = 3e6
_MOST_GROWTH = 2e7
_MOST_CLIMBS = 30


class Plan(NamedTuple):
    """A run to make. ``heat`` is the share of its first visits that end in a move for the worse."""

    number: int
    kept: Array | None
    visits: int
    heat: float
    temperature: float


class Outcome(NamedTuple):
    """The best assignment of a run, the work that it took, and the temperature early on."""

    score: float
    targets: Array
    work: float
    temperature: float


def run(model: Model, plan: Plan, context: nk.Context) -> Outcome:
    """Carry out a plan, in calls that are short enough to interrupt."""
    search, n_a = _kernels.Search(model, context.seed, plan.number), model.n_a
    steps = 1 + int(_WORK_PER_CALL / (model.column_work + model.size / 8 + model.visit_work))
    if plan.kept is not None:
        for first in range(0, n_a, steps):
            context.check()
            search.place(plan.kept, first, min(first + steps, n_a))
    # Growth takes quadratic time. Where nodes may stay unmatched, visits can do its job instead.
    if not model.partial or n_a * model.size < _MOST_GROWTH:
        while search.grow(steps):
            context.check()
    search.temperature = early = plan.temperature
    decay = min(_COLD / plan.heat, 0.5) ** (1 / max(plan.visits, 1))
    done = 0
    for stop in (plan.visits // 4, plan.visits):
        early = search.temperature
        while done < stop and not context.expired:
            context.check()
            search.anneal(count := min(steps, stop - done), plan.heat * decay**done, decay)
            done += count
    calm = 0
    for _ in range(_MOST_CLIMBS * (1 + n_a // steps)):
        context.check()
        calm = 0 if search.anneal(min(steps, n_a), 0, 1) else calm + steps
        if calm >= n_a or context.expired:
            break
    return Outcome(search.best_score, search.best, search.work, early)
