"""Draws docs/images/indexes.png: every built-in index, on the sentence embeddings."""

from pathlib import Path

import nearkin as nk
from benchmarks import harness, vectors

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "indexes.png"
METHODS = [
    "exact",
    "ivf",
    "graph",
    "ivfpq",
    {"method": "ivfpq", "rerank": True},
    "pq",
    "kdforest",
    "lsh",
]

if __name__ == "__main__":
    data = vectors.embeddings()
    with harness.threads(1):
        result = nk.compare_indexes(
            data.base, data.queries[:1000], metric="cosine", methods=METHODS
        )
    result.draw().quantize(128).save(PICTURE, optimize=True)
