from nearkin.arrays import Array

def wrong_pairs(matches: int, count: int) -> Array: ...
def is_rare(
    errors: Array,
    a: Array,
    b: Array,
    threshold: float,
    sample_size: int,
    freedom: int,
    rate: float,
    most: float,
) -> bool: ...
