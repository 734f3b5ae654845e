"""What every searcher must do, on the structures of each installed builder that it reads."""

import functools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np

from nearkin import dispatch, registry
from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.dispatch import Selection
from nearkin.kinds.index.index import Index, build_index
from nearkin.kinds.index.structure import IndexProblem, SearchProblem
from nearkin.method import Builder, Searcher, resolve
from nearkin.testing.neighbors import GROUP, every_type, judge, true_distances, usual_types
from nearkin.testing.subject import Subject, require, same


@functools.lru_cache(256)
def _index(builder: Builder, problem: IndexProblem) -> Index | None:
    """Return the index, or None if the builder declines or fails: that is for its own checks."""
    try:
        return build_index(problem.vectors, problem.metric, method=builder.name)
    except Exception:
        return None


@attrs.frozen
class _Trial:
    """A searcher, a structure that it reads, and the vectors behind that structure."""

    searcher: Selection
    source: IndexProblem
    problem: SearchProblem
    exact: bool

    def changed(self, **changes: object) -> "_Trial":
        return attrs.evolve(self, problem=attrs.evolve(self.problem, **changes))  # type: ignore[arg-type]

    def run(self, context: Context | None = None) -> tuple[Array, Array]:
        return self.searcher.run(self.problem, context or Context(threads=1), tuple)

    def judge(self, recall: float | None = 0.6) -> None:
        problem = self.problem
        if self.searcher.method.objection(problem) is not None:
            return
        if self.source.metric == "dot" and self.source.vectors.dtype == np.uint8:
            recall = None  # The longest vectors beat the query's own group.
        judge(
            self.run(), self.source, problem.queries, problem.k, exact=self.exact, recall=recall,
            allowed=problem.allowed, max_distance=problem.max_distance,
        )  # fmt: skip


def _trials(subject: Subject, cases: Iterable[tuple[IndexProblem, Array]]) -> Iterator[_Trial]:
    searcher = subject.selection.method
    assert isinstance(searcher, Searcher)
    builders = [
        builder
        for builder in registry.current().entries("index_builders").values()
        if any(
            index is not None and index.structure.layout in searcher.layouts
            for index in (_index(builder, probe) for probe, _ in usual_types())
        )
    ]
    require(builders, f"no installed builder makes {' or '.join(searcher.layouts)}")
    for source, queries in cases:
        for builder in builders:
            index = _index(builder, source)
            if index is None:
                continue
            problem = SearchProblem(index.structure, queries, min(GROUP, len(source.vectors)))
            if subject.accepts(problem):
                exact = builder.exact and index.searcher == subject.choice
                yield _Trial(subject.selection, source, problem, exact)


def check_finds_neighbors(subject: Subject) -> None:
    """It finds the neighbours, nearest first, for each dtype and metric that it accepts."""
    trials = list(_trials(subject, every_type()))
    require(trials, "it declines every dtype and metric")
    for trial in trials:
        trial.judge()


def check_wider_queries(subject: Subject) -> None:
    """Queries may be float32 or float64 where the structure's dtype cannot hold them."""
    for trial in _trials(subject, every_type()):
        queries = trial.problem.queries
        if trial.source.metric != "hamming" and queries.dtype != np.float64:
            trial.changed(queries=queries.astype(np.float64) + 0.3).judge()
            if queries.itemsize < 4:
                trial.changed(queries=queries.astype(np.float32) + 0.3).judge()
            trial.changed(queries=queries.astype(np.float64) * -1000.1).judge(None)


def check_any_k(subject: Subject) -> None:
    """It takes any k from 1 to the count, and pads with row -1 at infinity."""
    for trial in _trials(subject, [*usual_types(), *usual_types(1, 4), *usual_types(17, 3)]):
        count = trial.problem.structure.count
        for k in {1, min(count, 33), count}:
            trial.changed(k=k).judge(None)


def check_zero_queries(subject: Subject) -> None:
    """A query of zeros gets a well-formed answer; its cosine with anything is 0."""
    for trial in _trials(subject, usual_types()):
        trial.changed(queries=np.zeros_like(trial.problem.queries[:2])).judge(None)


def check_allowed(subject: Subject) -> None:
    """It returns only allowed rows, and finds the nearest of them."""
    for trial in _trials(subject, usual_types()):
        rows = np.arange(trial.problem.structure.count)
        trial.changed(allowed=rows % 4 > 0, k=2).judge(0.5)
        trial.changed(allowed=rows == rows[-1]).judge(None)
        trial.changed(allowed=rows < 0).judge(None)


def check_max_distance(subject: Subject) -> None:
    """It returns only rows at max_distance or nearer, in the metric's own units."""
    cases = [case for case in every_type() if case[1].dtype in (np.uint8, np.float32)]
    for trial in _trials(subject, cases):
        source = trial.source
        truth = np.sort(true_distances(trial.problem.queries, source.vectors, source.metric))
        # Cut midway through a gap, where rounding cannot matter.
        levels = np.unique(truth[:, 1:3])
        at = np.argmax(np.diff(levels))
        trial.changed(max_distance=float(levels[at : at + 2].mean())).judge(None)
        trial.changed(max_distance=float(np.median(truth)) + math.pi / 1e4).judge()
        trial.changed(max_distance=float(truth.min() - 1)).judge(None)
        if source.metric in ("hamming", "l1") and source.vectors.dtype == np.uint8:
            trial.changed(max_distance=float(np.median(truth[:, 1]).round())).judge(None)


def check_repeatable(subject: Subject) -> None:
    """An answer depends on neither the threads, nor the batch, nor other searches under way."""
    for trial in _trials(subject, usual_types()):
        queries, structure = trial.problem.queries, trial.problem.structure
        batch = trial.changed(queries=np.tile(queries, (12, 1)))
        distances, rows = subject.behaves(batch.run, batch.problem.queries, dict(structure.arrays))
        if not subject.selection.method.deterministic:
            continue
        singles = [trial.changed(queries=queries[at : at + 1]) for at in range(8)]
        with ThreadPoolExecutor(3) as pool:
            answers = pool.map(lambda single: single.run(Context(seed=1)), singles)
            for at, answer in enumerate(answers):
                require(
                    same(answer[1][0], rows[at]) and np.allclose(answer[0][0], distances[at]),
                    "a query alone, or beside searches in other threads, gets another answer than "
                    "in a batch; keep scratch memory out of the structure's cache",
                )


def check_settings(subject: Subject) -> None:
    """Its ``settings``, if any, are valid options, and the last finds easy neighbours."""
    searcher = subject.selection.method
    assert isinstance(searcher, Searcher)
    for trial in _trials(subject, usual_types() if searcher.settings else ()):
        assert searcher.settings is not None
        ladder = [
            dispatch.select("searchers", subject.choice, trial.problem, setting)
            for setting in resolve(searcher.settings)(trial.problem.structure, GROUP)
        ]
        require(ladder, "settings() gave nothing to try")
        attrs.evolve(trial, searcher=ladder[0], exact=False).judge(None)
        attrs.evolve(trial, searcher=ladder[-1], exact=False).judge(0.8)
