from nearkin.arrays import Array
from nearkin_plugins.flow.refinement import Weights

PLANES: int
SPARE: int

def refine(
    source: Array,
    padded_target: Array,
    flow: Array,
    corner: tuple[int, int],
    box: tuple[int, int, int, int],
    weights: Weights,
    rounds: int,
    sweeps: int,
    planes: Array,
    out: Array,
) -> None: ...
