import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nearkin_plugins.kernels.pyramid import pyramid, resize

SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(SHAPES, SHAPES, st.integers(1, 5), st.sampled_from([np.uint8, np.float32]))
def test_resizing_agrees_with_pillow(level, old, new, channels, dtype):
    image = np.random.default_rng(0).integers(0, 256, (*old, channels)).astype(dtype)
    planes = (Image.fromarray(plane) for plane in np.moveaxis(image, 2, 0).astype(np.float32))
    expected = np.dstack([plane.resize(new[::-1], Image.BILINEAR) for plane in planes])
    resized = resize(image, new)
    assert resized.dtype == dtype
    assert np.allclose(resized, expected, atol=0.501 if dtype == np.uint8 else 1e-3)


def test_a_pyramid_stops_at_its_smallest_side():
    shapes = [level.shape for level in pyramid(np.zeros((33, 100)), smallest=8)]
    assert shapes == [(33, 100), (17, 50), (9, 25)]
