"""The rules for MRF solvers that take a ``DenseCRF``."""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.dense_crf import DenseCRF
from nearkin.kinds.mrf import InferenceProblem, Labeling, infer
from nearkin.testing.subject import Subject, require

__all__ = ["check_crf_behaves", "check_crf_cleans_labels", "check_crf_costs"]


def stripes(count: int, height: int = 24, width: int = 30) -> tuple[Array, Array, Array]:
    """Return a grey picture of stripes, their labels, and those with a quarter drawn at random."""
    rng = np.random.default_rng(0)
    truth = np.tile(np.arange(width) * count // width, (height, 1))
    rough = np.where(rng.random(truth.shape) < 0.25, rng.integers(0, count, truth.shape), truth)
    return (truth * (240 // count) + rng.integers(0, 9, truth.shape)).astype(np.uint8), truth, rough


def _solved(subject: Subject, model: DenseCRF) -> Iterator[Labeling]:
    if subject.accepts(InferenceProblem(model)):
        yield infer(model, method=subject.choice, threads=1)


def check_crf_cleans_labels(subject: Subject) -> None:
    """The kernels must mend scattered wrong labels, for two labels and for more."""
    for count in (2, 5):
        image, truth, rough = stripes(count)
        for found in _solved(subject, DenseCRF.from_image(image, labels=rough)):
            wrong = np.mean(found.labels != truth)
            require(wrong < 0.02, f"{wrong:.0%} of the labels are wrong; use model.kernels")


def check_crf_costs(subject: Subject) -> None:
    """Infinite costs and a compatibility matrix must be respected."""
    places = np.linspace(0, 1, 20)
    unary = np.tile([0.0, 3.0, 2.0], (20, 1))
    unary[7, 0] = np.inf
    for found in _solved(subject, DenseCRF(unary).with_kernel(places, 1e4)):
        require(found.labels[7] != 0, "it chose a label of infinite cost")
    unary[7] = np.inf, 0.5, 0
    table = [[0, 1, 5], [1, 0, 5], [5, 5, 0]]
    for found in _solved(subject, DenseCRF(unary).with_kernel(places, 1, table)):
        require(found.labels[7] == 1, "it took Potts costs; use each kernel's compatibility")


def check_crf_behaves(subject: Subject) -> None:
    """One seed must give one labelling, and the model must stay as it was."""
    image, _, rough = stripes(3)
    model = DenseCRF.from_image(image, labels=rough)
    if subject.accepts(InferenceProblem(model)):
        subject.behaves(
            lambda context: infer(model, method=subject.choice, context=context).labels, model
        )
