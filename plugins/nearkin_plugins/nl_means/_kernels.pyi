from nearkin.arrays import Array

def denoise(
    padded: Array,
    box: tuple[int, int, int, int],
    margin: int,
    reach: int,
    weighting: tuple[Array, Array, float, float, float],
    planes: Array,
    out: Array,
) -> None: ...
