"""An exact kd-tree for few dimensions (Friedman, Bentley and Finkel 1977).

The tree is cut two ways at a time, but searched sixteen ways at a time: a node holds the tight
boxes of all that lies four cuts below it, side by side, so that a few vector instructions measure
them all. A leaf holds 32 points in the same way.
"""

import attrs

import nearkin as nk

LAYOUT = "kdtree/1"


@attrs.frozen
class Backtracking:
    """Visit the nearest box first, then every other that could hold something nearer.

    Parameters
    ----------
    tolerance
        Neighbours may be up to 1 + tolerance times as far as the true ones. 0 is exact.
    """

    tolerance: float = attrs.field(
        default=0.0, validator=[attrs.validators.ge(0), attrs.validators.le(100)]
    )


def _suits(problem: "nk.IndexProblem") -> float:
    # Boxes prune only once every axis has been cut, and a few times over.
    count, dimension = problem.vectors.shape
    singly = problem.batch_size is not None and problem.batch_size < 16
    if count >> dimension < (4 if singly else 64):
        return 0
    # Past six columns, approximate methods are faster where they are allowed.
    return 4 if dimension <= 6 else 1.25


def _settings(structure: object, k: int) -> list[dict[str, float]]:
    return [
        {"tolerance": tolerance} for tolerance in (3.0, 2.0, 1.4, 1.0, 0.7, 0.45, 0.25, 0.1, 0.0)
    ]


@nk.hookimpl
def nearkin_index_builders() -> list[nk.Builder]:
    """Offer the kd-tree."""
    return [
        nk.Builder(
            "kdtree",
            f"{__name__}.build:build",
            summary="An exact kd-tree, for point clouds and other data of few dimensions.",
            accepts=f"{__name__}.build:accepts",
            suits=_suits,
            exact=True,
            vectors=f"{__name__}.build:vectors",
            validate=f"{__name__}.build:validate",
            layouts=(LAYOUT,),
        )
    ]


@nk.hookimpl
def nearkin_searchers() -> list[nk.Searcher]:
    """Offer backtracking."""
    return [
        nk.Searcher(
            "backtracking",
            f"{__name__}.search:search",
            Backtracking,
            summary="Depth-first search of a kd-tree, pruned by tight boxes.",
            suits=1,
            layouts=(LAYOUT,),
            settings=_settings,
        )
    ]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer the count of points visited."""
    summary = "Count the points that a kd-tree visits for each query"
    return [nk.Step("count_visits", f"{__name__}.search:count_visits", summary=summary)]
