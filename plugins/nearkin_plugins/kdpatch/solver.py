"""The rounds of the search, which spend their time where matches are poorest."""

import functools
import math

import nearkin as nk
from nearkin_plugins.kdpatch import KdPatch, _kernels, tree
from nearkin_plugins.kernels import patch_features
from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.kernels.patches import PatchSearch

_POOR = 10  # An RMS difference, in levels of 256.


def solve(problem: nk.PatchProblem, options: KdPatch, context: nk.Context) -> nk.Field:
    """Return the field after the given rounds, or after those that fit the time limit."""
    search = PatchSearch(problem, context)
    if search.is_empty:
        return search.field(context)
    k = problem.k or 1
    tries = 8 if k == 1 else 2 * tree.LEAF_SIZE + 4 * k
    if problem.search_range is not None:
        tries += k * search.widest_search.bit_length()
    poor = _POOR**2 * problem.patch_size**2 * problem.source.shape[2]
    transform = patch_features.fit(search.target, problem.patch_size, tree.FEATURES)

    def sweep(number: int, tile: Box) -> None:
        # The costs over which a patch takes part in the round, and looks in the tree.
        good, worst = (0, 0) if number == 0 else (0, poor) if number == 1 else (poor, math.inf)
        features = None
        if worst < math.inf:
            features = transform.empty((tile.height + 1) // 2, tile.width)
            transform.describe(search.source, tile.left, tile.top, tile.width, features, 2)
        _kernels.sweep(search, patches, features, number, good, worst, context.seed, tile)

    with context.pool(), context.task("Matching patches", options.rounds + 1) as task:
        patches = tree.build(search, transform, options.stride, context)
        task.advance()
        for number in range(options.rounds):
            context.map(functools.partial(sweep, number), search.tiles(tries, number % 2 == 1))
            task.advance()
            if context.expired:
                break
        return search.field(context)
