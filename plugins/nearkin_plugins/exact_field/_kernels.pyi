from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.kernels.patches import PatchSearch

def scan(search: PatchSearch, top: int, bottom: int, tile: Box) -> None: ...
