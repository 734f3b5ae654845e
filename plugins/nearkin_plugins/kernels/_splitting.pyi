from nearkin.arrays import Array

def split(
    vectors: Array,
    rows: Array,
    axes: Array,
    cuts: Array,
    span: int,
    choices: int,
    seed: int,
    number: int,
    node: int,
    last_level: int,
    values: Array,
    spare: Array,
    sums: Array,
) -> None: ...
