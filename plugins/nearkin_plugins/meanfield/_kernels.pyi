from nearkin.arrays import Array
from nearkin_plugins.meanfield.solver import Term

SITES: int
LANES: int

def update(
    unary: Array,
    terms: list[Term],
    start: int,
    stop: int,
    first: bool,
    scratch: Array,
    labels: Array,
    marginals: Array | None,
) -> float: ...
