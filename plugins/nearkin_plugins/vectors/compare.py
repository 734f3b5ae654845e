"""Indexes side by side on the user's own vectors: recall, speed and memory."""

import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

import nearkin as nk
from nearkin import dispatch, registry
from nearkin.arrays import Array, require_memory
from nearkin.io import mapped
from nearkin.kinds.index import tuning
from nearkin.kinds.index.part import Engine, select_searcher
from nearkin.kinds.index.vectors import Metric, as_like, as_mapped_vectors, as_metric
from nearkin.options import convert
from nearkin.record import Record

_HELD_OUT = 1000
_WARM_UP = 16
_MOST_SETTINGS = 14
# A curve ends at this recall, or at the first setting too slow to answer all queries in this time.
_HIGHEST_RECALL = 0.999
_SECONDS_A_SETTING = 1.0


class Point(NamedTuple):
    """One index, at one setting of one searcher."""

    method: str
    searcher: str
    settings: dict[str, Any]
    recall: float
    queries_per_second: int
    bytes_per_vector: float
    build_seconds: float


@attrs.frozen(eq=False, repr=False)
class IndexComparison(Record):
    """Indexes measured on one set of vectors.

    Attributes
    ----------
    points
        For each index and searcher, its settings in rising cost.
    skipped
        Why each index or searcher that has no points was left out.
    """

    title: str
    k: int
    points: tuple[Point, ...]
    skipped: dict[str, str]

    def draw(self) -> Image.Image:
        """Plot speed, and memory, against recall."""
        from nearkin_plugins.vectors.plot import draw

        return draw(self)


def _hold_out(vectors: Array, context: nk.Context) -> tuple[Array, Array]:
    """Return the rest of the vectors, and a random few as queries."""
    require_memory(vectors.nbytes, "holding queries out of the vectors; name real ones")
    chosen = np.zeros(len(vectors), bool)
    count = min(_HELD_OUT, len(vectors) // 10)
    chosen[np.random.default_rng(context.seed).choice(len(vectors), count, replace=False)] = True
    return vectors[~chosen], vectors[chosen]


def _label(choice: nk.Choice) -> str:
    name, keywords = dispatch.split("index_builders", choice, {})
    return " ".join([name, *(f"{key}={value}" for key, value in keywords.items())])


def _measure(
    engine: Engine, exam: tuning.Exam, count: int, batch_size: int, context: nk.Context
) -> tuple[float, float]:
    """Return the recall on the first ``count`` queries, and the seconds for each."""
    parts = [slice(start, min(start + batch_size, count)) for start in range(0, count, batch_size)]
    started = time.perf_counter()
    answers = [exam.answers(engine, part, context) for part in parts]
    seconds = time.perf_counter() - started
    distances, rows = map(np.concatenate, zip(*answers))
    return float(exam.scores(distances, rows, slice(count)).mean()), seconds / count


def _curve(
    engine: Engine, exam: tuning.Exam, batch_size: int, context: nk.Context
) -> Iterator[tuple[dict[str, Any], float, int]]:
    """Yield settings, with their recall and queries a second."""
    ladder, total = tuning.ladder(engine, exam.rows.shape[1]), len(exam.queries)
    for at in np.unique(np.linspace(0, len(ladder) - 1, _MOST_SETTINGS).round().astype(int)):
        few = min(_WARM_UP, total)
        seconds = min(_measure(ladder[at], exam, few, batch_size, context)[1] for _ in range(2))
        count = min(total, max(few, int(_SECONDS_A_SETTING / seconds)))
        recall, seconds = _measure(ladder[at], exam, count, batch_size, context)
        for _ in range(2 if seconds * count < _SECONDS_A_SETTING / 8 else 0):  # Too short to trust.
            seconds = min(seconds, _measure(ladder[at], exam, count, batch_size, context)[1])
        yield attrs.asdict(ladder[at].searcher.options), round(recall, 4), round(1 / seconds)
        if recall >= _HIGHEST_RECALL or seconds * total > _SECONDS_A_SETTING:
            return


def compare_indexes(
    vectors: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    metric: Metric = "l2",
    k: int = 10,
    methods: Sequence[Any] | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
) -> IndexComparison:
    """Build each index, and measure each searcher that reads it over a range of settings.

    Parameters
    ----------
    vectors
        (n, dimension).
    queries
        Real queries, of which up to 2,000 are used. By default, up to 1,000 vectors are held out.
    methods
        Builders, each as ``method=`` takes it. By default all that are installed.
    batch_size
        The queries in one call; by default all.
    """
    context, metric = nk.Context.of(context, seed, threads, progress), as_metric(metric)
    plugins, quiet = registry.current(), nk.Context.of(context, progress=False)
    choices = [methods] if isinstance(methods, str) else methods
    choices = choices or list(plugins.entries("index_builders"))
    for choice in choices:
        dispatch.candidates("index_builders", choice)
    k, size = convert(k, int, "k"), convert(batch_size, int | None, "batch_size")
    if k < 1 or (size is not None and size < 1):
        raise nk.InputError(f"k is {k} and batch_size is {batch_size}; wanted 1 or more")
    base = as_mapped_vectors(vectors, "vectors", metric)
    base, given = _hold_out(base, context) if queries is None else (base, queries)
    sample = as_like(given, "queries", metric, base.shape[1], base.dtype)
    if not len(base) or not len(sample):
        raise nk.InputError(f"there are {len(base)} vectors and {len(sample)} queries: too few")
    like = nk.IndexProblem(base, metric).structure("", {})
    exam = tuning.Exam.of(functools.partial(mapped.take, base), like, None, sample, k, quiet)
    size = min(size or len(exam.queries), len(exam.queries))
    points, skipped = [], {}

    def try_index(choice: nk.Choice, label: str) -> None:
        started = time.perf_counter()
        index = nk.build_index(base, metric, method=choice, context=quiet)
        costs = round(index.nbytes / len(index), 1), round(time.perf_counter() - started, 3)
        for name, searcher in plugins.entries("searchers").items():
            if index.structure.layout in searcher.layouts:
                try:
                    engine = Engine(index.structure, select_searcher(index.structure, name))
                    for measured in _curve(engine, exam, size, quiet):
                        points.append(Point(label, name, *measured, *costs))
                except (nk.InputError, nk.MissingExtraError, nk.PluginError) as error:
                    skipped[f"{label} with {name}"] = str(error)

    with context.task("Comparing indexes", len(choices)) as task:
        for choice in choices:
            try:
                try_index(choice, _label(choice))
            except (nk.InputError, nk.MissingExtraError, nk.PluginError) as error:
                skipped[_label(choice)] = str(error)
            task.advance()
    if not points:
        raise nk.InputError("; ".join(skipped.values()))
    title = (
        f"{len(base):,} x {base.shape[1]} {base.dtype}, {metric}; "
        f"batches of {size:,}; threads: {context.threads}"
    )
    return IndexComparison(title, exam.rows.shape[1], tuple(points), skipped)
