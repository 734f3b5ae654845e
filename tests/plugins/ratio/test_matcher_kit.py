import numpy as np
import pytest

import nearkin as nk
from nearkin import registry, testing


def sound(problem):
    return nk.match_descriptors(problem.a, problem.b).pairs


def twice_if_alike(problem):
    alike = len(problem.a) and not problem.descriptors_a.any()
    return np.zeros((2, 2), int) if alike else sound(problem)


def two_nearest_assumed(problem):
    problem.descriptors_b[1]
    return sound(problem)


@pytest.mark.parametrize(
    ("name", "match", "advice"),
    [
        ("true_pairs", lambda p: np.fliplr(sound(p)), "(row of a, row of b)"),
        ("true_pairs", lambda p: sound(p) + 1, "pairs outside"),
        ("few_keypoints", twice_if_alike, "one pair twice"),
        ("few_keypoints", two_nearest_assumed, "With no keypoints, one"),
        ("behaviour", lambda p: np.random.default_rng().permutation(sound(p)), "context.seed"),
    ],
)
def test_a_usual_mistake_fails_its_check(name, match, advice):
    class Plugin:
        @nk.hookimpl
        def nearkin_matchers(self):
            return [nk.Method("mine", lambda problem, *_: nk.Matches(match(problem)))]

    with registry.isolated():
        nk.register(Plugin())
        assert advice in testing.failures("matchers", "mine")[name]
