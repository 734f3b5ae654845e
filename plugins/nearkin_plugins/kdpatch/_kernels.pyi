from nearkin.arrays import Array
from nearkin_plugins.kdpatch.features import Transform
from nearkin_plugins.kdpatch.tree import Tree
from nearkin_plugins.kernels.patches import PatchSearch, Tile

def describe_target(
    search: PatchSearch,
    transform: Transform,
    scratch: Array,
    held: Array,
    stride: int,
    top: int,
    bottom: int,
    points: Array,
    cells: Array,
) -> None: ...
def grow(
    tree: Tree, points: Array, cells: Array, order: Array, first: int, last: int, whole: bool
) -> None: ...
def look_up(
    search: PatchSearch,
    transform: Transform,
    scratch: Array,
    tree: Tree,
    lines: Array,
    seed: int,
    tile: Tile,
) -> None: ...
def polish(search: PatchSearch, backwards: bool, tile: Tile) -> None: ...
