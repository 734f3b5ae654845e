from nearkin.arrays import Array

LANES: int

def window(
    geometry: Array,
    inputs: tuple[Array, Array, Array | None],
    window_taps: tuple[Array, Array, bool],
    staged: Array,
    weights: Array,
    row: Array,
    normalize: bool,
    out: Array,
) -> None: ...
def blur(
    plane: Array,
    down: Array,
    across: Array,
    top: int,
    bottom: int,
    left: int,
    right: int,
    rows: Array,
    out: Array,
) -> None: ...
