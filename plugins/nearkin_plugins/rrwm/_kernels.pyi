from nearkin.arrays import Array
from nearkin_plugins.rrwm.sinkhorn import TableBalancer

def lanes() -> int: ...
def sharpen(x: Array, last: Array, before: Array, beta: float, out: Array) -> float: ...
def mix(x: Array, jump: Array, alpha: float) -> None: ...
def balance_table(
    balancer: TableBalancer, values: Array | None, out: Array, tolerance: float, passes: int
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
