"""Sums, normalises and reduces a photo's residuals."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels.projection import Projection, fit_projection
from nearkin_plugins.kernels.unit_vectors import VectorEncoder
from nearkin_plugins.kernels.vocabulary import Vocabulary, euclidean, expect, unit_rows
from nearkin_plugins.vlad import Vlad

# With fewer, PCA fits the sample's photos so closely that it sets them all equally far apart.
_PHOTOS_PER_AXIS = 2


class VladEncoder(VectorEncoder):
    """Gives the whole vector, or its image under a projection."""

    def __init__(self, vocabulary: Vocabulary, pca: Projection | None, options: Vlad) -> None:
        arrays, width = {"words": vocabulary.centroids}, vocabulary.centroids.size
        if pca is not None:
            arrays |= {"centre": pca.centre, "axes": pca.matrix}
            width = pca.matrix.shape[1]
        super().__init__(arrays, width, options.index)
        self._vocabulary, self._pca, self._power = vocabulary, pca, options.power

    def signature(self, features: nk.Features, query: bool, context: nk.Context) -> nk.Signature:
        """Return the photo's vector."""
        words, sums = self._vocabulary.residuals(euclidean(features), 1, context)
        whole = np.zeros(self._vocabulary.centroids.shape, np.float32)
        whole[words] = unit_rows(np.copysign(np.abs(sums) ** self._power, sums))
        vector = unit_rows(whole.reshape(1, -1))
        if self._pca is not None:
            vector = unit_rows(self._pca.of_checked(vector) * vector.any())
        return {"vector": vector}


def train(problem: nk.EncodingProblem, options: Vlad, context: nk.Context) -> nk.Encoder:
    """Learn the words, and then the principal axes of the samples' vectors."""
    vocabulary = Vocabulary.of(problem, options.words, "auto", context)
    whole = VladEncoder(vocabulary, None, options)
    if problem.learnt is not None and "axes" in problem.learnt:
        centre = expect(problem.learnt, "centre", np.float64, whole.width)
        return VladEncoder(vocabulary, Projection(centre, problem.learnt["axes"]), options)
    samples = [sample for sample in problem.samples if len(sample)]
    if options.dimension is None or len(samples) < _PHOTOS_PER_AXIS * options.dimension:
        return whole
    require_memory(16 * len(samples) * whole.width, "the samples' vectors")

    def vector_of(sample: nk.Features) -> Array:
        return whole.signature(sample, False, context)["vector"]

    vectors = np.concatenate(context.map(vector_of, samples))
    pca = fit_projection(vectors, options.dimension, whiten=options.whiten, context=context)
    # The vector is normalised afterwards, so the projection's unit can go.
    return VladEncoder(vocabulary, Projection(pca.centre, pca.matrix), options)
