import shutil

import pytest
from PIL import Image

import nearkin as nk

SOURCES = ["astronaut", "camera", "chelsea", "coffee", "motorcycle_left"]


@pytest.fixture(scope="session")
def pictures(photos):
    """Small photos by name. "right" is another view of "motorcycle_left"."""
    names = {name: name for name in (*SOURCES, "coins", "gravel")} | {"right": "motorcycle_right"}
    found = {}
    for name, source in names.items():
        found[name] = Image.open(photos / f"{source}.png")
        found[name].thumbnail((256, 256))
    return found


@pytest.fixture(scope="session")
def library(tmp_path_factory, pictures):
    """A folder with `photos`, and `index` made from it. Tests must not change it."""
    path = tmp_path_factory.mktemp("library")
    (path / "photos").mkdir()
    for name in SOURCES:
        pictures[name].save(path / "photos" / f"{name}.png", compress_level=1)
    nk.PhotoIndex.build(path / "photos", out=path / "index")
    return path


@pytest.fixture
def own(tmp_path, library):
    """A copy of the library, to change."""
    return shutil.copytree(library, tmp_path / "own")
