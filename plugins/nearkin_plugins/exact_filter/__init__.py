"""Gaussian filtering by the plain sum: over all points, or over a window of a grid."""

import math

import attrs

import nearkin as nk

_WINDOWED_REACH = 1e5  # sigmas from the origin, within which float32 resolves the features


@attrs.frozen
class Exact:
    """Options of the plain sum.

    Parameters
    ----------
    radius
        On a grid, how many sigmas the window reaches.
    """

    radius: float = attrs.field(default=5.0, validator=attrs.validators.gt(0))


@attrs.frozen
class Window:
    """Options of the sum over a tight window, with weights good to 3%.

    Parameters
    ----------
    radius
        How many sigmas the window reaches. By default from 2.2 to 3, as accuracy needs.
    """

    radius: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.gt(0))
    )


def tight_radius(problem: "nk.FilterProblem") -> float:
    """Return the default radius of ``window``.

    What is cut off matters least where the values are the features (one channel's work), and
    those span so many sigmas that far points seldom count.
    """
    grid = problem.positions
    if not len(grid.scales):
        return 3.0
    low, high = grid.bounds[:, len(grid.steps) :]
    return 2.8 if problem.channels > 1 else 2.2 if (high - low).max() > 7 else 2.5


def has_windows(problem: "nk.FilterProblem") -> bool:
    """Return whether the points are a grid of up to three axes, read where they are."""
    axes = len(problem.positions.steps)
    return (
        problem.queries is None
        and 1 <= axes <= 3
        and abs(problem.bounds[:, axes:]).max(initial=0) <= _WINDOWED_REACH
    )


def reaches(problem: "nk.FilterProblem", radius: float) -> list[int]:
    """Return how many points the window reaches along each axis of the grid."""
    grid = problem.positions
    return [
        max(0, int(min(size - 1, radius / step if step else math.inf)))
        for size, step in zip(grid.shape, grid.steps)
    ]


def _taps(problem: "nk.FilterProblem", radius: float) -> float:
    widths = [2 * reach + 1 for reach in reaches(problem, radius)]
    if not len(problem.positions.scales):
        return sum(widths) * problem.channels / 8
    planes = problem.dimension - len(widths) + problem.channels
    return math.prod(widths) * 0.75 ** (len(widths) - 1) * planes / 8


# Filters rate themselves by the reciprocal of a rough time in nanoseconds. Those that approximate
# add a millisecond, so that small problems get the exact sum.
def _exact_suits(problem: "nk.FilterProblem") -> float:
    if has_windows(problem):
        each = 8 + 0.8 * _taps(problem, Exact().radius)
    else:
        each = len(problem.positions) * (0.3 + 0.04 * problem.dimension + 0.025 * problem.channels)
    return 1 / (1 + len(problem.readout) * each)


def _window_accepts(problem: "nk.FilterProblem") -> bool | str:
    return has_windows(problem) or "it takes Positions.grid with up to 3 axes, and no queries"


def _window_suits(problem: "nk.FilterProblem") -> float:
    each = 8 + 0.25 * _taps(problem, tight_radius(problem))
    return problem.normalize / (1e6 + len(problem.positions) * each)


@nk.hookimpl
def nearkin_filters() -> list[nk.Method]:
    """Offer the plain sum, and its quick form for grids."""
    return [
        nk.Method(
            "exact",
            "nearkin_plugins.exact_filter.pairs:build",
            Exact,
            suits=_exact_suits,
            summary="The plain sum; windowed on grids.",
        ),
        nk.Method(
            "window",
            "nearkin_plugins.exact_filter.windows:build",
            Window,
            accepts=_window_accepts,
            suits=_window_suits,
            summary="The sum over a tight window of a grid; for a small sigma.",
        ),
    ]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer the kind's own functions to pipelines."""
    return [
        nk.Step("gaussian_filter", "nearkin:gaussian_filter", summary="Filter values by position."),
        nk.Step("build_filter", "nearkin:build_filter", summary="Prepare a Gaussian filter."),
    ]
