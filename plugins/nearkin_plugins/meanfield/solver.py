"""The rounds of mean-field inference: filter the beliefs, then take a softmax at every site."""

import math

import attrs
import numpy as np

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.kinds.dense_crf import Kernel
from nearkin.kinds.mrf import InferenceProblem
from nearkin_plugins.meanfield import MeanField, _kernels

_ROUNDS = 5
_VALUES_AT_ONCE = 1 << 16
_HIGHEST_COST = np.float32(1e30)


@attrs.frozen
class Term:
    """A kernel at work: ``inputs`` are the beliefs times ``scales``, filtered into ``messages``."""

    kernel: Kernel
    filter: nk.Filter
    scales: Array
    inputs: Array
    messages: Array


class TwoLabels:
    """Beliefs as one number for each site: the probability of label 1 less that of label 0."""

    def __init__(self, unary: Array, terms: list[Term], context: nk.Context) -> None:
        self.terms = terms
        self.evidence = np.minimum(unary[:, 0], _HIGHEST_COST)
        self.evidence -= np.minimum(unary[:, 1], _HIGHEST_COST)
        self.odds = self.evidence.copy()
        self.beliefs = np.zeros_like(self.odds)
        self.gains = []
        for term in terms:
            table = term.kernel.compatibility
            # What label 1 costs over label 0, next to a 0 and next to a 1.
            by_zero, by_one = (1, -1) if table is None else table[1] - table[0]
            self.gains.append(np.float32(term.kernel.weight * (by_zero - by_one) / 2))
            if bias := np.float32(term.kernel.weight * (by_zero + by_one) / 2):
                term.filter.sums(term.scales[:, None], term.messages, context)
                self.evidence -= bias * term.scales * term.messages[:, 0]

    def update(self, start: int, stop: int, first: bool) -> float:
        """Update a range of sites, and return the largest change in a probability."""
        odds = self.odds[start:stop]
        if not first:
            odds[:] = self.evidence[start:stop]
            for term, gain in zip(self.terms, self.gains):
                message = term.messages[start:stop, 0]
                message *= term.scales[start:stop]
                message *= gain
                odds += message
        beliefs = np.tanh(odds / 2)
        change = float(np.abs(beliefs - self.beliefs[start:stop]).max()) / 2
        self.beliefs[start:stop] = beliefs
        for term in self.terms:
            np.multiply(beliefs, term.scales[start:stop], out=term.inputs[start:stop, 0])
        return change

    def result(self, marginals: bool) -> tuple[Array, Array | None]:
        """Return the labels and, if wanted, the probabilities."""
        labels = (self.odds > 0).astype(np.int32)
        if not marginals:
            return labels, None
        with np.errstate(over="ignore"):
            return labels, 1 / (1 + np.exp(np.stack([self.odds, -self.odds], axis=1)))


class ManyLabels:
    """Beliefs as rows padded to whole vectors, held only in the terms' inputs."""

    def __init__(self, unary: Array, terms: list[Term], width: int, marginals: bool) -> None:
        self.unary, self.terms, self.width = unary, terms, width
        self.labels = np.empty(len(unary), np.int32)
        self.marginals = np.empty_like(unary) if marginals else None

    def update(self, start: int, stop: int, first: bool) -> float:
        """Update a range of sites, and return the largest change in a probability."""
        count = self.unary.shape[1]
        for term in self.terms:
            if term.kernel.compatibility is not None and not first:
                messages = term.messages[start:stop, :count]
                messages[:] = messages @ -term.kernel.compatibility.astype(np.float32)
        scratch = aligned_empty((2, _kernels.SITES + 1, self.width), np.float32)
        return _kernels.update(
            self.unary, self.terms, start, stop, first, scratch, self.labels, self.marginals
        )

    def result(self, marginals: bool) -> tuple[Array, Array | None]:
        """Return the labels and, if wanted, the probabilities."""
        return self.labels, self.marginals


def _single_precision(unary: Array) -> Array:
    if unary.dtype == np.float32:
        return unary
    finite = np.minimum(unary, 1e300)
    finite -= finite.min(axis=1, keepdims=True)
    costs: Array = np.minimum(finite, _HIGHEST_COST, out=finite).astype(np.float32)
    return costs


def _filter(kernel: Kernel, channels: int, choice: nk.Choice, context: nk.Context) -> nk.Filter:
    problem = nk.FilterProblem(kernel.positions, None, kernel.normalize, channels)
    selection = dispatch.select("filters", choice, problem)
    if selection.name == "permutohedral":
        # Published kernel weights were tuned on the paper's lattice.
        keywords = {"symmetric": False, **dispatch.split("filters", choice, {})[1]}
        selection = dispatch.select("filters", selection.name, problem, keywords)
    return selection.run(problem, context, nk.Filter)


def solve(problem: InferenceProblem, options: MeanField, context: nk.Context) -> nk.Labeling:
    """Return each site's likeliest label under the mean-field approximation."""
    model = problem.model
    assert isinstance(model, nk.DenseCRF)
    unary = _single_precision(model.unary.reshape(-1, model.label_count))
    sites, count = unary.shape
    rounds = _ROUNDS if problem.iterations is None else problem.iterations
    kernels = model.kernels if sites and rounds else ()
    width = 1 if count == 2 else count + -count % _kernels.LANES
    require_memory(4 * sites * (2 * width * len(kernels) + 2 * count), "mean-field inference")

    def term_of(kernel: Kernel) -> Term:
        built = _filter(kernel, width * min(rounds, 100) + 1, options.filter, context)
        buffers = (aligned_empty((sites, width), np.float32) for _ in range(2))
        return Term(kernel, built, kernel.scales(built, context), *buffers)

    def update(first: bool) -> float:
        size = max(1, _VALUES_AT_ONCE * min(width, 4) // width)
        return max(context.map_chunks(lambda *r: state.update(*r, first), sites, size), default=0)

    # BLAS is held to one thread, since the chunks already run in parallel.
    with context.pool(), nk.Context(threads=1).blas(), context.task("Mean field", rounds) as task:
        terms = [term_of(kernel) for kernel in kernels]
        state: TwoLabels | ManyLabels = (
            TwoLabels(unary, terms, context)
            if count == 2
            else ManyLabels(unary, terms, width, problem.marginals)
        )
        update(first=True)
        done, change = 0, math.inf if model.kernels and sites else 0.0
        while done < rounds and change > options.tolerance and not context.expired:
            for term in terms:
                term.filter.sums(term.inputs, term.messages, context)
            change = update(first=False)
            done += 1
            task.advance()
    labels, marginals = state.result(problem.marginals)
    if marginals is not None and model.unary.max(initial=0) == np.inf:
        marginals *= np.isfinite(model.unary).any(axis=-1).all()
    return nk.Labeling(
        labels,
        marginals=marginals,
        converged=change <= options.tolerance,
        iterations=done,
        residual=change if done else None,
    )
