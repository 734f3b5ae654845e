from nearkin.arrays import Array
from nearkin_plugins.kdpatch.tree import Tree
from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.kernels.patches import PatchSearch

def collect(
    features: Array, held: Array, stride: int, top: int, points: Array, cells: Array
) -> None: ...
def grow(
    tree: Tree, points: Array, cells: Array, order: Array, first: int, last: int, whole: bool
) -> None: ...
def sweep(
    search: PatchSearch,
    tree: Tree,
    features: Array | None,
    round: int,
    good: float,
    poor: float,
    seed: int,
    tile: Box,
) -> None: ...
