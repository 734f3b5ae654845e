from nearkin.arrays import Array

def add_sums(
    queries: Array,
    sources: Array,
    form: int,
    values: Array,
    runs: Array,
    factors: Array,
    length: int,
    scratch: Array,
    out: Array,
) -> None: ...
