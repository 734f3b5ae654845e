import numpy as np

import nearkin as nk
from nearkin.arrays import Array

def fill_leaves(
    vectors: Array, rows: Array, points: Array, corners: Array, first_rows: Array
) -> None: ...
def locate(axes: Array, cuts: Array, queries: Array, cells: Array) -> None: ...

class Tree:
    dtype: np.dtype[np.floating]
    def __init__(
        self,
        points: Array,
        boxes: Array,
        rows: Array,
        first_rows: Array,
        sizes: list[int],
        count: int,
        l1: bool,
    ) -> None: ...
    def magnitude(self, queries: Array) -> float: ...
    def search(
        self,
        problem: nk.SearchProblem,
        tolerance: float,
        queries: Array,
        order: Array,
        distances: Array,
        found: Array,
        visits: Array | None,
    ) -> int: ...
