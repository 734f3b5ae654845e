"""Pools descriptors into one unit vector."""

import numpy as np

import nearkin as nk
from nearkin_plugins.kernels.unit_vectors import VectorEncoder
from nearkin_plugins.kernels.vocabulary import columns_of, euclidean, unit_rows
from nearkin_plugins.mean import Mean


class MeanEncoder(VectorEncoder):
    """Has nothing to learn."""

    def signature(self, features: nk.Features, query: bool, context: nk.Context) -> nk.Signature:
        """Return the direction of the sum of the descriptors."""
        return {"vector": unit_rows(euclidean(features).sum(0, np.float64, keepdims=True))}


def train(problem: nk.EncodingProblem, options: Mean, context: nk.Context) -> nk.Encoder:
    """Return the encoder for descriptors of this width."""
    return MeanEncoder({}, columns_of(problem), options.index)
