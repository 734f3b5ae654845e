from nearkin.arrays import Array

def draw(
    tree: tuple[Array, int, int],
    queries: Array,
    homes: Array,
    seed: int,
    stream: int,
    width: int,
    leaves: Array,
    factors: Array,
    scratch: tuple[Array, Array, Array],
) -> None: ...
