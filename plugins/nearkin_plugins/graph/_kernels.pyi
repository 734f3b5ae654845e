import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.candidates import CandidateSearch

def embed(
    vectors: Array, dtype: int, unit: bool, center: Array, scale: float, points: Array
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
def count_arrivals(links: Array, start: int, stop: int, arrivals: Array) -> None: ...
def link_orphans(links: Array, start: int, stop: int, arrivals: Array) -> None: ...
def GraphSearch(structure: nk.Structure) -> CandidateSearch: ...  # noqa: N802
