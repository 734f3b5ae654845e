from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.kernels.patches import PatchSearch

def sweep(search: PatchSearch, round: int, radius: int, seed: int, tile: Box) -> None: ...
