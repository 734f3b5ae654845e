from nearkin.arrays import Array

def correlate(
    planes: Array,
    starts: Array,
    offsets: Array,
    weights: Array,
    scores: Array,
    turns: Array,
    start: int,
    stop: int,
) -> None: ...
