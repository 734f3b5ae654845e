from nearkin.arrays import Array

def resize_rows(
    image: Array,
    resized: Array,
    channels: int,
    first_rows: Array,
    row_weights: Array,
    first_values: Array,
    value_weights: Array,
    line: Array,
    start: int,
    stop: int,
) -> None: ...
