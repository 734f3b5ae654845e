from nearkin.arrays import Array
from nearkin_plugins.kernels.boxes import Box
from nearkin_plugins.sift.scale_space import Blur

def load_window(source: Array, left: int, top: int, count: int, window: Array) -> None: ...
def smooth(recipe: Blur, rows: Array, plane: Array) -> None: ...
def halve(recipe: Blur, rows: Array, half: Array, box: Box) -> None: ...
def detect(
    recipes: list[Blur],
    rows: Array,
    planes: Array,
    width: int,
    core: Box,
    contrast: float,
    edge_ratio: float,
    keypoints: Array,
) -> int: ...
def orient(planes: Array, width: int, height: int, keypoints: Array, oriented: Array) -> int: ...
def describe(
    planes: Array, width: int, height: int, keypoints: Array, root: bool, descriptors: Array
) -> None: ...
