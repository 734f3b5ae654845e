"""One pass through the tree, then passes of propagation."""

import functools

import numpy as np

import nearkin as nk
from nearkin_plugins.kdpatch import KdPatch, _kernels, features, tree
from nearkin_plugins.kernels.patches import PatchSearch, Tile


def solve(problem: nk.PatchProblem, options: KdPatch, context: nk.Context) -> nk.Field:
    """Return the field after the given rounds, or after those that fit the time limit."""
    search = PatchSearch(problem)
    if search.is_empty:
        return search.field()
    tries = 8 if (problem.k or 1) == 1 else 2 * tree.LEAF_SIZE + 4 * (problem.k or 1)
    with context.pool(), context.task("Matching patches", options.rounds + 1) as task:
        transform = features.fit(search.target, problem.patch_size)
        patches = tree.build(search, transform, options.stride, context)
        task.advance()

        def look_up(tile: Tile) -> None:
            scratch = transform.scratch(tile.right - tile.left)
            lines = np.full((4, scratch.shape[1]), -1, np.int32)
            _kernels.look_up(search, transform, scratch, patches, lines, context.seed, tile)

        context.map(look_up, search.tiles(tries))
        task.advance()
        for number in range(1, options.rounds):
            if context.expired:
                break
            backwards = number % 2 == 1
            polish = functools.partial(_kernels.polish, search, backwards)
            context.map(polish, search.tiles(tries, staggered=backwards))
            task.advance()
    return search.field()
