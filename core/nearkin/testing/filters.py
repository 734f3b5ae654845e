"""What every filter must do. Each check passes over the problems that a method declines.

Filters may approximate, so values run from 0 to 1 and are held to a root-mean-square error.
"""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.filters import Filter, FilterProblem
from nearkin.kinds.positions import Positions
from nearkin.testing.subject import Subject, require, same

TOLERANCE = 0.035


def true_sums(problem: FilterProblem, values: Array) -> Array:
    """Return the weighted sums of (n, c) values in a small problem, with the weights' sum last."""
    pairs = zip(problem.readout.columns(), problem.positions.columns())
    squared = sum(np.square(queries[:, None] - sources) for queries, sources in pairs)
    sums: Array = np.exp(-squared / 2) @ np.column_stack([values, np.ones(len(values))])
    return sums


def true_means(problem: FilterProblem, values: Array) -> Array:
    """Return the weighted means of (n, c) values in a small problem."""
    sums = true_sums(problem, values)
    means: Array = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-300)
    return means


def _cloud(count: int, dimension: int, seed: int = 0) -> Array:
    """Return points that spread along their first two axes, and only a little along the rest."""
    sides = np.array([9, 4, *[0.5] * dimension])[:dimension]
    return np.asarray(np.random.default_rng(seed).random((count, dimension)) * sides)


def _grid(*shape: int, channels: int = 3) -> Positions:
    ramp = np.indices(shape).sum(axis=0)[..., None] * np.arange(1, channels + 1)
    sigmas = np.linspace(2, 3, len(shape)).tolist()
    return Positions.grid(shape, sigmas, (ramp % 16 + ramp // 16 % 2 * 40).astype(np.uint8), 30)


def _waves(points: Positions, channels: int = 2) -> Array:
    """Return values that a wrong sigma would weaken too much or too little."""
    columns = points.columns()
    along = columns[np.arange(channels) % min(len(columns), 2)].T
    return np.ascontiguousarray(0.5 + 0.5 * np.sin(along + np.arange(channels)), np.float32)


def _built(subject: Subject, *problems: FilterProblem) -> Iterator[tuple[FilterProblem, Filter]]:
    for problem in problems:
        if subject.accepts(problem):
            yield problem, subject.selection.run(problem, Context(threads=1), Filter)


def _require_means(problem: FilterProblem, built: Filter, advice: str, channels: int = 2) -> None:
    values = _waves(problem.positions, channels)
    error = np.sqrt(np.mean(np.square(built.apply(values) - true_means(problem, values))))
    require(error < TOLERANCE, f"its means are off by {error:.3f}, of a range of 1; {advice}")


def _usual() -> list[FilterProblem]:
    return [FilterProblem(Positions.of(_cloud(600, 3))), FilterProblem(_grid(20, 27))]


def check_means(subject: Subject) -> None:
    """Means must follow the weights exp(-|p - q|^2 / 2), in any number of dimensions."""
    problems = [FilterProblem(Positions.of(_cloud(600, dimension))) for dimension in (1, 2, 5)]
    for problem, built in _built(subject, *problems):
        _require_means(problem, built, "weigh by exp(-|p - q|^2 / 2)")


def check_grids(subject: Subject) -> None:
    """A grid's coordinates and scaled features are all part of its positions."""
    grids = _grid(90, channels=1), _grid(20, 27), _grid(20, 27, channels=0), _grid(6, 9, 11)
    for problem, built in _built(subject, *map(FilterProblem, grids)):
        _require_means(problem, built, "read positions by columns(), which scales them")


def check_sums(subject: Subject) -> None:
    """Plain sums must be true to scale: a point has weight 1 with itself."""
    for problem, built in _built(subject, *(p.replace(normalize=False) for p in _usual())):
        values = _waves(problem.positions)
        ratio = built.apply(values).sum() / true_sums(problem, values)[:, :-1].sum()
        require(0.7 < ratio < 1.3, f"its sums are {ratio:.3g} times the true ones; scale them")


def check_queries(subject: Subject) -> None:
    """A filter must be read at the queries, if there are any, even away from the positions."""
    points = Positions.of(_cloud(600, 2))
    outside = _cloud(40, 2, seed=2) * (0.1, 1) + (11.5, 0)
    problems = [FilterProblem(points, Positions.of(at)) for at in (_cloud(77, 2, seed=1), outside)]
    for problem, built in _built(subject, *problems):
        _require_means(problem, built, "read the filter at problem.readout")
    for _, built in _built(subject, FilterProblem(points, Positions.of([[500.0, 0.0]]))):
        require(not built.apply(_waves(points)).any(), "give 0 to a query that nothing reaches")


def check_channels(subject: Subject) -> None:
    """One filter must serve many sets of values, with any number of channels."""
    for problem, built in _built(subject, *_usual()):
        first = built.apply(_waves(problem.positions))
        for channels in (1, 3, 4, 19):
            _require_means(problem, built, f"it had {channels} channels", channels)
        require(
            same(first, built.apply(_waves(problem.positions))),
            "applying the filter changed it; start each call from clean buffers",
        )


def check_far_positions(subject: Subject) -> None:
    """Groups that lie far apart, or far from the origin, must neither merge nor blur."""
    near = _cloud(600, 2)
    groups = np.arange(len(near))[:, None] % 2
    for gap in (4096, 65536, 3e8):
        for positions in (near + gap, near + gap * groups):
            for problem, built in _built(subject, FilterProblem(Positions.of(positions))):
                advice = f"the points were {gap:g} sigmas out; keep float64, and let no key wrap"
                _require_means(problem, built, advice)


def check_few_points(subject: Subject) -> None:
    """One point, identical points and a grid of one row must all work."""
    sets = [Positions.of(np.ones((count, 3))) for count in (1, 2, 100)]
    for problem, built in _built(subject, *map(FilterProblem, [*sets, _grid(1, 1), _grid(1, 30)])):
        _require_means(problem, built, f"there were {len(problem.positions)} points")


def check_behaves(subject: Subject) -> None:
    """One seed must give one result, a filter must pickle, and inputs must stay as they were."""
    for problem in FilterProblem(Positions.of(_cloud(2600, 3))), FilterProblem(_grid(70, 20)):
        if subject.accepts(problem):
            values = _waves(problem.positions)

            def call(context: Context, problem: FilterProblem = problem) -> tuple[Filter, Array]:
                built = subject.selection.run(problem, context, Filter)
                return built, built.apply(values, context=context)  # noqa: B023

            subject.behaves(call, problem.positions.features, values)
