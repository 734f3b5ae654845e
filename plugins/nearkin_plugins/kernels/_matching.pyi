from nearkin.arrays import Array
from nearkin.kinds.graphs import Graph

def augment(
    starts: Array, ends: Array, costs: Array, prices: Array, held: Array, owners: Array, first: int
) -> int: ...
def list_affinities(
    a: Graph,
    b: Graph,
    starts: Array | None,
    options: Array | None,
    nodes_a: Array,
    nodes_b: Array,
    counts: Array,
    columns: Array,
    values: Array,
) -> int: ...
