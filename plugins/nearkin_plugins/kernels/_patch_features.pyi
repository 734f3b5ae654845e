from nearkin.arrays import Array
from nearkin_plugins.kernels.patch_features import Transform

def describe(
    image: Array,
    transform: Transform,
    left: int,
    top: int,
    width: int,
    row_step: int,
    scratch: Array,
    features: Array,
) -> None: ...
