from nearkin.arrays import Array
from nearkin_plugins.permutohedral.lattice import Layout, Piece

LANES: int

def embed(
    layout: Layout,
    columns: Array,
    block: int,
    table: Array,
    keys: Array,
    corners: Array,
    weights: Array,
) -> tuple[int, int]: ...
def merge(table: Array, keys: Array, count: int, new_keys: Array, numbers: Array) -> int: ...
def link(
    table: Array, keys: Array, stride: Array, ahead: Array, behind: Array, start: int, stop: int
) -> None: ...
def splat(
    piece: Piece, values: Array, scales: Array | None, normalize: bool, vertices: Array
) -> None: ...
def slice_(
    piece: Piece,
    vertices: Array,
    gain: float,
    scales: Array | None,
    normalize: bool,
    offset: int,
    out: Array,
) -> None: ...
def add_rows(rows: Array, numbers: Array, vertices: Array) -> None: ...
def blur(
    vertices: Array, ahead: Array, behind: Array, out: Array, start: int, stop: int
) -> None: ...
