from nearkin.arrays import Array
from nearkin_plugins.kernels.coding import Coding
from nearkin_plugins.kernels.scan import Lists

def column_ranges(vectors: Array, dtype: int, metric: int) -> Array: ...
def encode(coding: Coding, start: int, stop: int) -> tuple[float, float, float]: ...
def search(
    coding: Coding,
    queries: Array,
    query_dtype: int,
    distances: Array,
    rows: Array,
    *,
    limit: float = ...,
    allowed: Array | None = ...,
    caution: float = ...,
    patience: int = ...,
    ordered: bool = ...,
    lists: Lists | None = ...,
    gap: float = ...,
    fewest: int = ...,
) -> None: ...
def rerank(
    coding: Coding,
    queries: Array,
    query_dtype: int,
    candidates: Array,
    names: Array,
    limit: float,
    distances: Array,
    rows: Array,
) -> None: ...
