from nearkin.arrays import Array

def count_inliers(
    matches: Array, starts: Array, tolerances: Array, inliers: Array, counts: Array
) -> None: ...
