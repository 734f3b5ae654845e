"""The rounds of mean-field inference: filter the beliefs, then take a softmax at every site."""

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array, require_memory
from nearkin.kinds.dense_crf import Kernel
from nearkin.kinds.mrf import InferenceProblem
from nearkin_plugins.meanfield import MeanField, _kernels

_ROUNDS = 5
_VALUES_AT_ONCE = 1 << 16
_ANY_LATTICE_FITS = 1 << 21  # sites; past this, a small sigma would make it too large
_WIDE = 1 / 100  # the share of a sigma's square that one site takes up
_HIGHEST_COST = np.float32(1e30)

Reader = Callable[[int, int], Array]


@attrs.frozen
class Term:
    """A kernel, with its filter, the factor that each site brings to it, and the filter's room."""

    kernel: Kernel
    filter: nk.Filter
    scales: Array
    room: Array

    def reader(self, beliefs: Array, context: nk.Context) -> Reader:
        """Return what gives the messages into a range of sites."""
        return self.filter.reader(beliefs, self.scales, self.room, context)


class TwoLabels:
    """Beliefs as one number for each site: the probability of label 1 less that of label 0."""

    def __init__(
        self, unary: Array, terms: list[Term], marginals: bool, context: nk.Context
    ) -> None:
        self.unary = unary
        self.odds = np.empty((len(unary), 1), np.float32) if marginals else None
        self.beliefs = np.zeros((len(unary), 1), np.float32)
        self.gains = []
        self.biases = []
        for term in terms:
            table = term.kernel.compatibility
            # What label 1 costs over label 0, next to a 0 and next to a 1.
            by_zero, by_one = (1, -1) if table is None else table[1] - table[0]
            self.gains.append(np.float32(term.kernel.weight * (by_zero - by_one) / 2))
            if bias := np.float32(term.kernel.weight * (by_zero + by_one) / 2):
                self.biases.append(bias * term.reader(self.beliefs + 1, context)(0, len(unary)))

    def update(self, readers: list[Reader], start: int, stop: int) -> float:
        """Update a range of sites, and return the largest change in a probability."""
        costs = np.minimum(self.unary[start:stop], _HIGHEST_COST)
        odds = (costs[:, 0] - costs[:, 1])[:, None]
        for read, gain in zip(readers, self.gains):
            odds += gain * read(start, stop)
        for bias in self.biases if readers else ():
            odds -= bias[start:stop]
        if self.odds is not None:
            self.odds[start:stop] = odds
        beliefs = np.tanh(odds / 2)
        change = float(np.abs(beliefs - self.beliefs[start:stop]).max()) / 2
        self.beliefs[start:stop] = beliefs
        return change

    def result(self) -> tuple[Array, Array | None]:
        """Return the labels and, if wanted, the probabilities."""
        labels = (self.beliefs[:, 0] > 0).astype(np.int32)
        if self.odds is None:
            return labels, None
        with np.errstate(over="ignore"):
            return labels, 1 / (1 + np.exp(np.hstack([self.odds, -self.odds])))


class ManyLabels:
    """Beliefs as a row of probabilities for each site."""

    def __init__(self, unary: Array, terms: list[Term], marginals: bool) -> None:
        self.unary, self.marginals = unary, marginals
        self.beliefs = np.zeros(unary.shape, np.float32)
        self.labels = np.empty(len(unary), np.int32)
        self.weights = np.array([term.kernel.weight for term in terms], np.float32)
        tables = (term.kernel.compatibility for term in terms)
        self.rewards = [None if table is None else -table.astype(np.float32) for table in tables]

    def update(self, readers: list[Reader], start: int, stop: int) -> float:
        """Update a range of sites, and return the largest change in a probability."""
        messages = [
            read(start, stop) if rewards is None else read(start, stop) @ rewards
            for read, rewards in zip(readers, self.rewards)
        ]
        own = (array[start:stop] for array in (self.unary, self.beliefs, self.labels))
        return _kernels.update(messages, self.weights, *own)

    def result(self) -> tuple[Array, Array | None]:
        """Return the labels and, if wanted, the probabilities."""
        return self.labels, self.beliefs if self.marginals else None


def _single_precision(unary: Array) -> Array:
    if unary.dtype == np.float32:
        return unary
    finite = np.minimum(unary, 1e300)
    finite -= finite.min(axis=1, keepdims=True)
    costs: Array = np.minimum(finite, _HIGHEST_COST, out=finite).astype(np.float32)
    return costs


def _filter(kernel: Kernel, channels: int, choice: nk.Choice, context: nk.Context) -> nk.Filter:
    """Return the chosen filter, by preference the paper's, which published weights suit."""
    problem = nk.FilterProblem(kernel.positions, None, kernel.normalize, channels)
    ranked = dispatch.rank("filters", choice, problem)
    points = kernel.positions
    is_wide = len(points.scales) > 0 and 0 < math.prod(points.steps or [0]) <= _WIDE
    affordable = ranked if len(points) <= _ANY_LATTICE_FITS or is_wide else ranked[:1]
    if not any(selection.name == "permutohedral" for selection in affordable):
        return ranked[0].run(problem, context, nk.Filter)
    keywords = {"symmetric": False, **dispatch.split("filters", choice, {})[1]}
    return dispatch.select("filters", "permutohedral", problem, keywords).run(
        problem, context, nk.Filter
    )


def solve(problem: InferenceProblem, options: MeanField, context: nk.Context) -> nk.Labeling:
    """Return each site's likeliest label under the mean-field approximation."""
    model = problem.model
    assert isinstance(model, nk.DenseCRF)
    unary = _single_precision(model.unary.reshape(-1, model.label_count))
    sites, count = unary.shape
    rounds = _ROUNDS if problem.iterations is None else problem.iterations
    kernels = model.kernels if sites and rounds else ()
    width = 1 if count == 2 else count
    require_memory(4 * sites * (count + len(kernels) + 3), "mean-field inference")
    size = 64 * max(1, _VALUES_AT_ONCE // (64 * width))

    def term_of(kernel: Kernel) -> Term:
        built = _filter(kernel, width * min(rounds, 100) + 1, options.filter, context)
        room = np.empty((2, sites, width), np.float32)  # Untouched, it takes no memory.
        return Term(kernel, built, kernel.scales(built, context), room)

    def update(terms: list[Term]) -> float:
        readers = [term.reader(state.beliefs, context) for term in terms]
        changes = context.map_chunks(functools.partial(state.update, readers), sites, size)
        return max(changes, default=0)

    # BLAS is held to one thread, since the chunks already run in parallel.
    with context.pool(), nk.Context(threads=1).blas(), context.task("Mean field", rounds) as task:
        terms = [term_of(kernel) for kernel in kernels]
        state = (
            TwoLabels(unary, terms, problem.marginals, context)
            if count == 2
            else ManyLabels(unary, terms, problem.marginals)
        )
        update([])
        done, change = 0, math.inf if model.kernels and sites else 0.0
        while done < rounds and change > options.tolerance and not context.expired:
            change = update(terms)
            done += 1
            task.advance()
    del terms  # The filters' memory can then hold the result.
    labels, marginals = state.result()
    if marginals is not None and model.unary.max(initial=0) == np.inf:
        marginals *= np.isfinite(model.unary).any(axis=-1).all()
    return nk.Labeling(
        labels,
        marginals=marginals,
        converged=change <= options.tolerance,
        iterations=done,
        residual=change if done else None,
    )
