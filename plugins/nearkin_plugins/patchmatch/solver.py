"""The rounds of PatchMatch."""

import functools

import nearkin as nk
from nearkin_plugins.kernels.patches import PatchSearch
from nearkin_plugins.patchmatch import PatchMatch, _kernels


def solve(problem: nk.PatchProblem, options: PatchMatch, context: nk.Context) -> nk.Field:
    """Return the field after the given rounds, or after those that fit the time limit."""
    search = PatchSearch(problem)
    left, top, right, bottom = search.targets
    radius = max(right - left, bottom - top)
    if problem.search_range is not None:
        radius = min(radius, 2 * max(problem.search_range))
    if options.radius is not None:
        radius = min(radius, options.radius)
    tries = (radius.bit_length() + 3) * (problem.k or 1)
    with context.pool(), context.task("PatchMatch", options.rounds) as task:
        for number in range(options.rounds):
            sweep = functools.partial(_kernels.sweep, search, number, radius, context.seed)
            context.map(sweep, search.tiles(tries, staggered=number % 2 == 1))
            task.advance()
            if context.expired:
                break
    return search.field()
