import numpy as np
import pytest

import nearkin as nk
from nearkin_plugins.kernels.chance import beats_chance


def unmoved(a, b):
    """Return whether "nothing moved", a model that two matches are taken to fix, is real."""
    return beats_chance(lambda p, q: np.linalg.norm(p - q, axis=1), a, b, 3.0, 2, 2)


@pytest.mark.parametrize(("true", "real"), [(0, False), (3, False), (10, True), (400, True)])
def test_a_model_is_real_once_enough_matches_fit(true, real):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 1000, (2, 500, 2))
    b[:true] = a[:true] + rng.normal(0, 0.5, (true, 2))
    assert unmoved(a, b) == real


def test_matches_in_one_place_count_once():
    a, b = np.random.default_rng(0).uniform(0, 1000, (2, 3000, 2))
    a[:2500] = b[:2500] = a[0]
    assert not unmoved(a, b)


def test_crowded_points_fit_by_chance():
    a, b = np.random.default_rng(0).uniform(0, 30, (2, 1000, 2))
    assert np.sum(np.linalg.norm(a - b, axis=1) < 3) > 20
    assert not unmoved(a, b)


def test_errors_of_the_wrong_length_are_refused():
    a = np.zeros((9, 2))
    with pytest.raises(nk.InputError, match="wanted"):
        beats_chance(lambda p, q: np.zeros(20), a, a, 3.0, 2, 2)
