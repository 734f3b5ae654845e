"""Keeps the best assignments so far, and starts most runs from what two of them share.

Work is counted rather than timed, in units of about a nanosecond, so one seed gives one result.
"""

import functools
import math
import random

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel, Product
from nearkin_plugins.annealing import Anneal
from nearkin_plugins.annealing.model import Form, Model, model_of
from nearkin_plugins.annealing.runs import Outcome, Plan, run
from nearkin_plugins.kernels.outliers import without_outliers

_POPULATION = 12
_BROOD = 4  # runs that are planned together, and so can be made in parallel
_OPENING = 0.15  # the share of the work that goes to fresh starts alone
_FRESH = 0.15  # the share of the later runs that start afresh
_GREEDY = 0.6  # the share of the fresh starts that are only grown: heat can melt a small true part
_HEAT, _REHEAT = 0.4, 0.2
_COOLEST = 0.1  # A bred run has between this share of that heat and all of it.
_SWEEPS = 0.05, 0.6  # the range of a run's visits to each node, over the number of nodes
_FEWEST_VISITS = 1000
_KEEP = 0.4  # the share of its other matches that the first parent passes on
_RUN_WORK = 20_000  # what Python adds to each run
_PARALLEL_WORK = 150_000
_LEAST_WORK, _MOST_WORK = 5e5, 5e8
_FEWEST_FOR_START = 500
_TIE = 1e-5


def _budget(problem: nk.GraphProblem, model: Model) -> float:
    """Return the work to do: about 10 ms for 30 nodes, and never much over half a second."""
    nodes = math.sqrt(problem.n_a * problem.n_b)
    if isinstance(problem.pairwise, Product):
        return min(6e6 * (nodes / 20) ** 2.25, _MOST_WORK)
    work = 7.5e6 * (nodes / 30) ** 2.1
    if model.form != Form.SPARSE and nodes >= 25:  # Each move costs more.
        work *= min(max(model.column_work / 40, 1), 6)
    if isinstance(kernel := problem.pairwise, EdgeKernel):
        if model.form == Form.SPARSE and problem.candidates is None:
            work *= 1.5  # Few edges leave many local optima far apart.
        # A small graph hidden in a larger one takes more runs to find than its size suggests.
        work = max(work, min(200 * len(kernel.a.ends) * len(kernel.b.ends), 6e6))
    return min(max(work, _LEAST_WORK), _MOST_WORK)


def _start(problem: nk.GraphProblem, options: Anneal, context: nk.Context) -> Array | None:
    method = options.start
    if method == "auto":
        if problem.cap is not None or problem.size < _FEWEST_FOR_START:
            return None
        method = {"method": "rrwm", "iterations": min(max(20, problem.n_a // 3), 300)}
        if isinstance(problem.pairwise, Product):
            method = {"method": "ipfp", "iterations": 25}
    return nk.match_graphs(problem.replace(outliers=False), method=method, context=context).targets


class _Population:
    """The best distinct assignments so far, best first, and the plans that follow from them."""

    def __init__(self, model: Model, budget: float, seed: int) -> None:
        self.model, self.budget, self.random = model, budget, random.Random(seed)
        self.members: list[Outcome] = []
        self.runs, self.work, self.temperature = 0, 0.0, 0.1
        #: How many fresh starts have reached the best score.
        self.confirmations = 0

    def brood(self) -> list[Plan]:
        """Return the next runs. They have one length, so that no thread waits long for another."""
        model = self.model
        visits = model.n_a**2 * _SWEEPS[0] * (_SWEEPS[1] / _SWEEPS[0]) ** self.random.random()
        visits = min(visits, self.budget / (16 * (model.visit_work + model.column_work / 2)))
        return [self._plan(int(max(visits, _FEWEST_VISITS))) for _ in range(_BROOD)]

    def _plan(self, visits: int) -> Plan:
        """Return a run: afresh, or from a member less some matches that another lacks."""
        model, chance = self.model, self.random.random
        self.runs += 1
        if self.work < _OPENING * self.budget or len(self.members) < 2 or chance() < _FRESH:
            annealed = model.form == Form.PRODUCT or chance() >= _GREEDY
            return Plan(self.runs, None, visits if annealed else 0, _HEAT, self.temperature)
        first, second = (member.targets for member in self.random.sample(self.members, 2))
        luck = np.frombuffer(self.random.randbytes(model.n_a), np.uint8)
        kept = np.where((first == second) | (luck < 256 * _KEEP), first, -1)
        cool = _COOLEST ** chance()
        return Plan(self.runs, kept, visits, _REHEAT * cool, self.temperature * cool**0.3)

    def admit(self, plan: Plan, outcome: Outcome) -> None:
        """Count a run, and keep its assignment if that is new and among the best."""
        self.work += outcome.work + _RUN_WORK
        if plan.visits and plan.kept is None:
            self.temperature = outcome.temperature
        margin = _TIE * abs(outcome.score)
        lead = outcome.score - self.members[0].score if self.members else math.inf
        if lead >= -margin:
            self.confirmations = (lead <= margin) * self.confirmations + (plan.kept is None)
        if all(abs(outcome.score - member.score) > margin / 10 for member in self.members):
            self.members.append(outcome)
            self.members.sort(key=lambda member: -member.score)
            del self.members[_POPULATION:]


def _best(problem: nk.GraphProblem, members: list[Outcome]) -> Array:
    """Return the best targets. Scores are in single precision, so near ties are settled exactly."""
    bar = members[0].score - _TIE * abs(members[0].score)
    tied = [member.targets for member in members[:4] if member.score >= bar]
    if len(tied) > 1:
        tied.sort(key=lambda targets: -problem.sign * problem.objective(targets))
    return tied[0]


def solve(problem: nk.GraphProblem, options: Anneal, context: nk.Context) -> nk.Assignment:
    """Return the best assignment that any run met."""
    start = _start(problem, options, context)
    if start is not None and context.expired:
        return without_outliers(problem, start, context)
    model = model_of(problem, context)
    population = _Population(model, options.effort * _budget(problem, model), context.seed)
    carry_out = functools.partial(run, model, context=context)
    plans = [Plan(0, start, 0, _HEAT, population.temperature)]
    enough, shown = options.effort * (2 + max(model.n_a, model.n_b) / 3), 0
    with context.task("anneal", 100) as task, context.pool():
        while True:
            heavy = population.work > _PARALLEL_WORK * population.runs
            outcomes = context.map(carry_out, plans) if heavy else map(carry_out, plans)
            for plan, outcome in zip(plans, outcomes):
                population.admit(plan, outcome)
            confirmed = population.confirmations >= enough
            if population.work >= population.budget or confirmed or context.expired:
                break
            percent = int(100 * population.work / population.budget)
            task.advance(percent - shown)
            shown = percent
            plans = population.brood()
            if start is not None and population.runs == _BROOD:
                plans[0] = plans[0]._replace(kept=population.members[0].targets, heat=_REHEAT / 4)
    return without_outliers(problem, _best(problem, population.members), context)
