from nearkin.arrays import Array
from nearkin_plugins.kernels.candidates import Job

def hash_rows(
    functions: tuple[object, ...], vectors: Array, dtype: int, start: int, stop: int, keys: Array
) -> None: ...
def fill_table(keys: Array, starts: Array, rows: Array) -> None: ...
def search(
    job: Job, checks: int, functions: tuple[object, ...], probes: Array, starts: Array, rows: Array
) -> int: ...
