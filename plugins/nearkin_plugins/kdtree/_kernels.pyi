from nearkin.arrays import Array

def fill_leaves(
    vectors: Array, rows: Array, points: Array, corners: Array, first_rows: Array
) -> None: ...
def locate(axes: Array, cuts: Array, queries: Array, cells: Array) -> None: ...
def search(
    points: Array,
    boxes: Array,
    rows: Array,
    first_rows: Array,
    sizes: Array,
    l1: bool,
    max_distance: float,
    tolerance: float,
    allowed: Array | None,
    queries: Array,
    order: Array,
    scratch: Array,
    distances: Array,
    found: Array,
    visits: Array | None,
) -> int: ...
