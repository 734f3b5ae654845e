import numpy as np

import nearkin as nk
from nearkin.arrays import Array

def fill_leaves(
    vectors: Array, rows: Array, points: Array, corners: Array, first_rows: Array
) -> None: ...

class Tree:
    dtype: np.dtype[np.floating]
    def __init__(
        self, arrays: dict[str, Array], sizes: list[int], count: int, l1: bool
    ) -> None: ...
    def locate(self, queries: Array, leaves: Array) -> None: ...
    def magnitude(self, queries: Array) -> float: ...
    def search(
        self,
        problem: nk.SearchProblem,
        tolerance: float,
        queries: Array,
        order: Array,
        leaves: Array | None,
        distances: Array,
        found: Array,
        visits: Array | None,
    ) -> int: ...
