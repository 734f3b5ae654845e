"""SymphonyQG on the shared descriptors. It is slow to build, so it is built once and kept."""

import functools
from typing import Any

import numpy as np

from benchmarks import harness, vectors
from nearkin.io.files import replacing


@functools.cache
def symphony_index(name: str = "sift") -> Any:
    """Return the index. ``search(float32_queries, k, ef_search)`` gives (rows, distances)."""
    from rabitqlib import SymqgIndex

    path = harness.cache(f"{name}.symphony")
    if not path.exists():
        data = getattr(vectors, name)()
        base = np.unpackbits(data.base, axis=1) if data.metric == "hamming" else data.base
        index = SymqgIndex(base.shape[1], max_degree=32, ef_construction=200, seed=0)
        index.add(base.astype("f4"))
        with replacing(path) as scratch:
            index.save(scratch)
    return SymqgIndex.load(path)
