from nearkin.arrays import Array
from nearkin_plugins.pooled.pools import Cuts

def pool(
    cuts: Cuts,
    values: Array,
    start: int,
    stop: int,
    numbers: Array,
    totals: Array,
    counts: Array,
    pools: Array,
) -> int: ...
def gather(
    cuts: Cuts,
    starts: Array,
    pools: Array,
    z: int,
    top: int,
    bottom: int,
    left: int,
    right: int,
    normalize: bool,
    out: Array,
) -> None: ...
