from nearkin.arrays import Array

def load_window(source: Array, left: int, top: int, window: Array) -> None: ...
def blur(window: Array, weights: Array, rows: Array, plane: Array, width: int) -> None: ...
def detect(
    window: Array,
    weights: tuple[Array, ...],
    zoom: int,
    rows: Array,
    planes: Array,
    width: int,
    core: tuple[int, int, int, int],
    contrast: float,
    edge_ratio: float,
    keypoints: Array,
) -> int: ...
def orient(planes: Array, width: int, height: int, keypoints: Array, oriented: Array) -> int: ...
def describe(
    planes: Array, width: int, height: int, keypoints: Array, root: bool, descriptors: Array
) -> None: ...
