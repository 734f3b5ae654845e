"""The rounds of PatchMatch."""

import functools

import nearkin as nk
from nearkin_plugins.kernels.patches import PatchSearch
from nearkin_plugins.patchmatch import PatchMatch, _kernels

_FEATURES = 4


def _pruning_pays(search: PatchSearch, tries: int) -> bool:
    """Return whether features would save more time than they take; the result is the same."""
    sources, targets = search.sources, search.targets
    described = sources.right * sources.bottom + targets.right * targets.bottom
    return search.source.shape[2] <= 4 and tries * sources.width * sources.height > 4 * described


def solve(problem: nk.PatchProblem, options: PatchMatch, context: nk.Context) -> nk.Field:
    """Return the field after the given rounds, or after those that fit the time limit."""
    search = PatchSearch(problem, context)
    radius = search.widest_search
    if options.radius is not None:
        radius = min(radius, options.radius)
    random_tries = radius.bit_length() * (problem.k or 1)
    tries = random_tries + 3 * (problem.k or 1)
    with context.pool(), context.task("PatchMatch", options.rounds) as task:
        if _pruning_pays(search, options.rounds * random_tries):
            search.describe(_FEATURES, context)
        for number in range(options.rounds):
            sweep = functools.partial(_kernels.sweep, search, number, radius, context.seed)
            context.map(sweep, search.tiles(tries, staggered=number % 2 == 1))
            task.advance()
            if context.expired:
                break
        return search.field(context)
