from nearkin.arrays import Array
from nearkin_plugins.kernels.candidates import Job

def embed(
    vectors: Array,
    dtype: int,
    metric: int,
    center: Array,
    scale: float,
    scratch: Array,
    points: Array,
) -> None: ...
def find_firsts(points: Array, start: int, stop: int, table: Array, firsts: Array) -> None: ...
def link_out(
    parts: tuple[object, ...],
    seen: Array,
    queue: Array,
    width: int,
    joined: int,
    start: int,
    stop: int,
) -> None: ...
def link_back(
    parts: tuple[object, ...], start: int, stop: int, shares: int, share: int
) -> None: ...
def search(
    job: Job,
    width: int,
    own_nodes: Array | None,
    parts: tuple[object, ...],
    rows: Array,
    copy_starts: Array,
    center: Array,
    scale: float,
    on_vectors: bool,
) -> int: ...
