import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.candidates import CandidateSearch

def hash_rows(
    functions: tuple[object, ...], vectors: Array, dtype: int, start: int, stop: int, keys: Array
) -> None: ...
def fill_table(keys: Array, starts: Array, rows: Array) -> None: ...
def TableSearch(  # noqa: N802
    structure: nk.Structure, functions: tuple[object, ...], probes: Array
) -> CandidateSearch: ...
