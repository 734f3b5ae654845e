from nearkin.arrays import Array
from nearkin.kinds.graphs import Graph

def block() -> int: ...
def compare_edges(
    a: Graph,
    left: Array,
    b: Graph,
    right: Array,
    sources: Array,
    x: Array,
    out: Array,
    gathered: Array,
    first: int,
    last: int,
) -> None: ...
def width() -> int: ...
def sort_by_knot(
    graph: Graph,
    low: float,
    spacing: float,
    counts: Array,
    ends: Array,
    knots: Array,
    weights: Array,
) -> None: ...
def multiply_tiles(
    a: tuple[Array, ...],
    b: tuple[Array, ...],
    taps: Array,
    knots: int,
    panels: Array,
    out: Array,
    lines: Array,
    first: int,
    last: int,
) -> None: ...
