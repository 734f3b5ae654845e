from nearkin.arrays import Array

def center(
    vectors: Array, dtype: int, mean: Array, scale: float, normalize: bool, out: Array
) -> None: ...
def multiply(vectors: Array, panels: Array, offsets: Array, out: Array) -> None: ...
def encode(
    residuals: Array,
    directions: Array | None,
    extra: float,
    panels: Array,
    norms: Array,
    zeros: Array,
    scratch: Array,
    out: Array,
) -> None: ...
def count_allowed(allowed: Array, rows: Array | None, starts: Array, out: Array) -> None: ...
def decode(codes: Array, codewords: Array, out: Array) -> None: ...
def accumulate(values: Array, codes: Array, out: Array) -> None: ...
def place(
    codes: Array,
    labels: Array,
    new_rows: Array,
    new_biases: Array | None,
    cursors: Array,
    blocks: Array,
    rows: Array | None,
    biases: Array | None,
) -> None: ...

class Reader:
    def __init__(
        self,
        metric: int,
        mean: Array,
        scale: float,
        decoder: tuple[Array, Array] | None,
        centroids: tuple[Array, Array],
        book: tuple[Array, Array],
        coarsest_step: float,
        codes: Array,
        starts: Array,
        rows: Array | None,
        biases: Array | None,
        vectors: Array | None,
        dtype: int,
    ) -> None: ...
    def search(
        self,
        queries: Array,
        dtype: int,
        probe_count: int,
        kept: int,
        rerank: bool,
        limit: float,
        allowed: Array | None,
        allowed_counts: Array | None,
        out_distances: Array,
        out_rows: Array,
    ) -> None: ...
