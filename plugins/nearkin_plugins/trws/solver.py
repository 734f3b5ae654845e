"""The stages of ``trws``: raise the bound, harden the messages, then solve blocks exactly."""

import math
import time

import numpy as np

from nearkin.context import Context
from nearkin.kinds.mrf import InferenceProblem, Labeling
from nearkin_plugins.kernels.mrf import mrf_of
from nearkin_plugins.kernels.mrf.huge import hardening_huge_costs
from nearkin_plugins.kernels.mrf.structure import with_structure
from nearkin_plugins.trws import TRWS, blocks, grid
from nearkin_plugins.trws.graph import Graph
from nearkin_plugins.trws.grid import Grid

_HARDEST = 0.5
_DECODE_EVERY = 4
_MOST_ROUNDS = 2000
_HARDENING_ROUNDS = (24, 200)
# A model whose sweeps take less than this work may have more of them.
_SMALL_WORK = 600_000


class _Run:
    """The state of one solve."""

    def __init__(self, engine: Grid | Graph, context: Context) -> None:
        self.engine, self.context = engine, context
        self.bound, self.rounds, self.settled = -math.inf, 0, False

    @property
    def solved(self) -> bool:
        """Whether the bound has met the energy."""
        excess = self.engine.energy - self.engine.floor
        close = excess < math.inf and self.engine.energy - self.bound <= 1e-12 * abs(excess)
        return close or self.bound == math.inf

    def raise_bound(self, most: int, tolerance: float, deadline: float) -> None:
        """Run plain TRW-S until its bound settles."""
        first, decoded = -math.inf, False
        with self.context.task("trws", most) as task:
            while self.rounds < most and not self.settled and time.monotonic() < deadline:
                bound = self.engine.sweep(0)
                if self.rounds:
                    self.settled = bound - self.bound <= tolerance * (bound - first)
                else:
                    first = bound
                self.bound, self.rounds = max(bound, self.bound), self.rounds + 1
                if decoded := self.rounds & (self.rounds - 1) == 0 and self.rounds != 2:
                    self.engine.decode()
                self.settled |= self.solved
                task.advance()
        if not decoded:
            self.engine.decode()

    def harden(self, rounds: int) -> None:
        """Move towards belief propagation: over the given rounds, or faster if time is short."""
        started, progress, done = time.monotonic(), 0.0, 0
        with self.context.task("polish", rounds) as task:
            while done < rounds and not self.solved and not self.context.expired:
                done += 1
                spent = (time.monotonic() - started) / (self.context.deadline - started)
                progress = min(max(done / rounds, spent), 1)
                self.engine.sweep(_HARDEST * progress**2)
                if progress > 0.4 and (rounds - done) % _DECODE_EVERY == 0:
                    self.engine.decode()
                task.advance()
        if 0 < done < rounds:
            self.engine.decode()
        self.rounds += done


@hardening_huge_costs
def solve(problem: InferenceProblem, options: TRWS, context: Context) -> Labeling:
    """Find a labelling of low energy, and a bound."""
    model = with_structure(mrf_of(problem))
    on_grid = grid.suits(model)
    engine = Grid(model, context, options.fixed_point) if on_grid else Graph(model, context)
    run = _Run(engine, context)

    leisure = max(_SMALL_WORK / engine.work, 1)
    most, tolerance = _MOST_ROUNDS, 3e-3 / leisure**2
    hardening = int(np.clip(_HARDENING_ROUNDS[0] * leisure, *_HARDENING_ROUNDS)) * options.polish
    if problem.iterations is not None:
        hardening = min(problem.iterations * 2 // 3, max(hardening, problem.iterations // 4))
        hardening *= options.polish
        most, tolerance = problem.iterations - hardening, 1e-12
    now = time.monotonic()
    run.raise_bound(
        most,
        tolerance if options.tolerance is None else options.tolerance,
        now + (context.deadline - now) / (1 + options.polish),
    )
    if problem.iterations is None and options.polish:
        hardening = max(hardening, min(run.rounds, _HARDENING_ROUNDS[1]))

    beliefs = engine.beliefs() if isinstance(engine, Graph) and engine.energy == math.inf else None
    run.harden(hardening)
    if isinstance(engine, Graph) and beliefs is not None and run.bound < math.inf:
        engine.best.make_feasible(beliefs, context)
        run.bound = math.inf if engine.best.hopeless else run.bound
    labels = engine.labels
    if options.polish and problem.iterations is None and not run.solved:
        labels = blocks.improved(model, labels, run.bound, context)
    return Labeling(
        labels,
        bound=min(run.bound, engine.energy) if run.rounds else None,
        converged=run.settled,
        iterations=run.rounds,
        message_bytes=engine.message_bytes,
    )
