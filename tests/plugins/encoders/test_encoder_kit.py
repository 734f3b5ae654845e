"""The kit catches faulty encoders, and says what to mend."""

import types

import numpy as np
import pytest

import nearkin as nk
from nearkin import registry, testing


class Sound(nk.Encoder):
    def signature(self, features, query, context):
        rows = features.descriptors - self.arrays["centre"]
        return {"vector": rows.sum(axis=0) / (np.linalg.norm(rows.sum(axis=0)) or 1)}


class Backwards(Sound):
    def compare(self, query, signature):
        return -super().compare(query, signature)


class Unguarded(Sound):
    def signature(self, features, query, context):
        vector = super().signature(features, query, context)["vector"]
        return {"vector": vector if len(features) else vector + np.nan}


class Biased(Sound):
    def compare(self, query, signature):
        return 1 + super().compare(query, signature)


class Relative(Sound):
    def gallery(self, arrays, count):
        class Halved(nk.Gallery):
            def scores(self, query, top, context):
                return super().scores(query, top, context) / self.count

        return Halved(self, arrays, count)


class Lossy(Sound):
    def pack(self, signatures, context):
        return super().pack([{"vector": s["vector"].round(6)} for s in signatures], context)


def learn(kind):
    def run(problem, options, context):
        return kind(problem.learnt or {"centre": problem.descriptors().mean(axis=0)})

    return run


def forgetful(problem, options, context):
    centre = problem.descriptors().mean(axis=0) if problem.samples else np.zeros(problem.dimension)
    return Sound({"centre": centre})


def unseeded(problem, options, context):
    noise = np.random.default_rng().normal(0, 1e-3)
    return Sound(problem.learnt or {"centre": problem.descriptors().mean(axis=0) + noise})


def failures(run):
    method = nk.Method("mine", run)
    plugin = types.SimpleNamespace(nearkin_encoders=nk.hookimpl(lambda: [method]))
    with registry.isolated(plugin, installed=False):
        return testing.failures("encoders", "mine")


def test_a_sound_encoder_passes():
    assert failures(learn(Sound)) == {}


@pytest.mark.parametrize(
    ("run", "check", "advice"),
    [
        (learn(Backwards), "finds_the_same_scene", "higher score must mean more alike"),
        (learn(Unguarded), "few_keypoints", "guard divisions"),
        (learn(Biased), "few_keypoints", "signature of zeros"),
        (learn(Relative), "gallery_agrees_with_compare", "two photos alone"),
        (learn(Lossy), "gallery_agrees_with_compare", "merging would change"),
        (forgetful, "save_and_load", "differently once loaded"),
        (unseeded, "behaves", "context.seed"),
    ],
)
def test_a_faulty_encoder_is_caught(run, check, advice):
    assert advice in failures(run)[check]
