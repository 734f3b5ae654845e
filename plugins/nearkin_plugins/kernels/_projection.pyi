from nearkin.arrays import Array

def project(
    vectors: Array, dtype: int, normalise: bool, centre: Array, unit: float, strips: Array
) -> Array: ...
