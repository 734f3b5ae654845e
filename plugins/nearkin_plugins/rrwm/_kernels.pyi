from nearkin.arrays import Array

def blocks() -> tuple[int, int]: ...
def balance_table(
    table: Array,
    row_totals: Array,
    column_totals: Array,
    rows: Array,
    columns: Array,
    tolerance: float,
    passes: int,
) -> bool: ...
def balance_lists(
    entries: Array,
    starts: Array,
    columns: Array,
    row_totals: Array,
    column_totals: Array,
    factors: Array,
    tolerance: float,
    passes: int,
) -> bool: ...
