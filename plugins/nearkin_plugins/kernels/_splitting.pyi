from nearkin.arrays import Array

def split(
    vectors: Array,
    keys: Array,
    axes: Array,
    cuts: Array,
    scratch: Array,
    span: int,
    choices: int,
    seed: int,
    number: int,
    node: int,
    last_level: int,
) -> None: ...
