"""Exhaustive search, and the sizes at which it pays."""

import functools

import numpy as np

import nearkin as nk
from nearkin.method import NoOptions
from nearkin_plugins.exact_field import _kernels
from nearkin_plugins.kernels.patches import PatchSearch

#: Patch values compared in all: some minutes of work on one thread.
MOST_WORK = 5e13
_FEW_CANDIDATES = 81  # PatchMatch would try about as many.
_LITTLE_WORK = 5e7
_VALUES_AT_ONCE = 3e8
_FEATURES = 16


def _candidates(problem: nk.PatchProblem) -> int:
    """Return the most matches that any patch has to try."""
    height, width = (max(side - problem.patch_size + 1, 0) for side in problem.target.shape[:2])
    if problem.search_range is not None:
        width = min(width, 2 * problem.search_range[0] + 1)
        height = min(height, 2 * problem.search_range[1] + 1)
    return width * height


def _patch_values(problem: nk.PatchProblem) -> int:
    return max(problem.patch_size**2 * int(problem.source.shape[2]), 64)


def _work(problem: nk.PatchProblem) -> float:
    mask, source = problem.source_mask, problem.source
    patches = source[..., 0].size if mask is None else np.count_nonzero(mask)
    return float(patches) * _candidates(problem) * _patch_values(problem)


def accepts(problem: object) -> bool | str:
    """Take the patch problems that would end within minutes."""
    if not isinstance(problem, nk.PatchProblem):
        return False
    return _work(problem) <= MOST_WORK or (
        f"it would compare {_work(problem):.1e} values, and its limit is {MOST_WORK:.0e}; "
        "use smaller images, a search_range or another method"
    )


def suits(problem: nk.PatchProblem) -> float:
    """Come first where trying everything costs no more than searching."""
    few = _candidates(problem) <= _FEW_CANDIDATES * (problem.k or 1)
    return 3.0 if few or _work(problem) <= _LITTLE_WORK else 0.0


def solve(problem: nk.PatchProblem, options: NoOptions, context: nk.Context) -> nk.Field:
    """Return the true field, skipping only the matches that their features prove worse."""
    search = PatchSearch(problem, context)
    if search.is_empty:
        return search.field(context)
    targets = search.targets
    at_once = max(int(_VALUES_AT_ONCE / _patch_values(problem)), targets.width)
    rows = targets.height if _candidates(problem) <= at_once else at_once // targets.width
    tiles = search.tiles(min(_candidates(problem), at_once))
    with context.pool():
        search.describe(_FEATURES, context)
        for top in range(targets.top, targets.bottom, rows):
            scan = functools.partial(_kernels.scan, search, top, top + rows)
            context.map(scan, tiles, "Exact patches")
        return search.field(context)
