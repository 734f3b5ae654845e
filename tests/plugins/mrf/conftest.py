import itertools

import numpy as np
import pytest

import nearkin as nk


@pytest.fixture(scope="session")
def complete():
    """Makes a complete graph in which a tenth of the pairs of labels are compatible."""

    def make(sites, labels, constant=1.0, distinct=False, seed=0, share=0.1):
        rng = np.random.default_rng(seed)
        edges = rng.permuted(list(itertools.combinations(range(sites), 2)), axis=1)
        listed, planted = rng.random((len(edges), labels, labels)) < share, rng.permutation(labels)
        listed[np.arange(len(edges)), *planted[edges].T] = True
        costs = nk.RobustTruncated(
            np.argwhere(listed), rng.random(listed.sum()), constant, distinct
        )
        return nk.MRF(rng.random((sites, labels)), edges, costs)

    return make
