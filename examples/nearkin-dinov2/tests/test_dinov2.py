from pathlib import Path

import numpy as np
import pytest
import skimage
import torch
from nearkin_dinov2 import extractor

import nearkin as nk
from nearkin import testing

PHOTOS = Path(skimage.data_dir)
LEFT, RIGHT = PHOTOS / "motorcycle_left.png", PHOTOS / "motorcycle_right.png"


def test_it_passes_the_kit():
    testing.check("extractors", {"method": "dinov2", "size": 280})


def test_it_matches_photos_and_loads_its_weights_once():
    result = nk.match_images(LEFT, RIGHT, extractor="dinov2")
    assert len(result) > 100
    assert np.median(abs(result.points_a - result.points_b)[:, 1]) < 1
    network = extractor.network
    nk.extract_features(LEFT, method="dinov2", size=140)
    assert extractor.network is network


def test_it_searches_photos():
    paths = [PHOTOS / name for name in ("coffee.png", "astronaut.png", "chelsea.png", LEFT.name)]
    index = nk.PhotoIndex.build(paths, extractor={"method": "dinov2", "size": 350})
    assert Path(index.search(RIGHT, top=1)[0].path).name == LEFT.name


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_are_taken_as_arrays(dtype):
    vectors = torch.arange(12, dtype=dtype).reshape(6, 2).requires_grad_()
    assert nk.build_index(vectors).search(vectors.T.T[3:], k=1).indices.tolist() == [[3], [4], [5]]
