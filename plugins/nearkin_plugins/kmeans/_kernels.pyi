from nearkin.arrays import Array

def nearest_few(
    vectors: Array, dtype: int, centre: Array, unit: float, centroids: Array
) -> tuple[Array, Array]: ...
def add_up(
    vectors: Array, dtype: int, metric: int, rows: Array, labels: Array, sums: Array
) -> None: ...
