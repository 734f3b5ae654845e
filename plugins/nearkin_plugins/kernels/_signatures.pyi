from collections.abc import Mapping

from nearkin.arrays import Array

_Arrays = Mapping[str, Array]

def add_residuals(
    rows: Array,
    centroids: Array,
    row_dtype: int,
    centroid_dtype: int,
    chosen: Array,
    words: Array,
    sums: Array,
) -> None: ...
def score_weights(query: _Arrays, lists: _Arrays, kernel: int, scores: Array) -> None: ...
def score_codes(query: _Arrays, lists: _Arrays, table: Array, scores: Array) -> None: ...
def vote(
    query: _Arrays, lists: _Arrays, table: Array, rarity: Array, histograms: Array
) -> None: ...
def compare_histograms(a: Array, b: Array, kernel: int, scores: Array) -> None: ...
