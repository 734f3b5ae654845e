from nearkin.arrays import Array
from nearkin_plugins.kernels.patches import PatchSearch

def write_field(
    search: PatchSearch, unit: float, offsets: Array, costs: Array, top: int, bottom: int
) -> None: ...
