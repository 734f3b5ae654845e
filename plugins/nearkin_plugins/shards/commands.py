"""``nearkin shards build`` and ``nearkin shards search``."""

from pathlib import Path
from typing import Any

import nearkin as nk
from nearkin.cluster import connect
from nearkin.io.files import refuse_overwriting
from nearkin.io.vectors import check_suffix, read_vectors, write_vectors
from nearkin.kinds.index.index import BuilderChoice
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.shards.sharded import ShardedIndex


def build(
    vectors: Path,
    /,
    *,
    out: Path,
    shards: int,
    metric: Metric = "l2",
    recall: float | None = None,
    method: BuilderChoice = "auto",
    scheduler: str | None = None,
    context: nk.Context,
) -> dict[str, Any]:
    """Index a file of vectors as a folder of shards.

    Parameters
    ----------
    vectors
        A .npy, .fvecs, .bvecs or .ivecs file.
    out
        The folder for the shards.
    shards
        How many to make.
    metric
        The distance.
    recall
        The share of the true 10 nearest that searches should find; by default all.
    method
        The index of each shard.
    scheduler
        The address of a Dask scheduler, whose workers build the shards.
    """
    with connect(scheduler) as executor:
        index = ShardedIndex.build(
            vectors,
            out,
            shards,
            metric,
            method=method,
            recall=recall,
            executor=executor,
            context=context,
        )
    return {"folder": out, "vectors": len(index), "shards": len(index.sizes)}


def search(
    folder: Path,
    queries: Path,
    /,
    *,
    k: int = 10,
    out: Path | None = None,
    scheduler: str | None = None,
    context: nk.Context,
) -> dict[str, Any]:
    """Find each query's nearest vectors in a folder of shards.

    Parameters
    ----------
    folder
        The shards.
    queries
        A .npy, .fvecs, .bvecs or .ivecs file.
    k
        How many neighbours.
    out
        A .npy or .ivecs file for their ids, which are otherwise printed with their distances.
    scheduler
        The address of a Dask scheduler, whose workers search the shards.
    """
    if out is not None:
        if check_suffix(out) not in (".npy", ".ivecs"):  # Floats would round large ids.
            raise nk.InputError(f"{out} must end in .npy or .ivecs")
        refuse_overwriting([out], [queries])
    index = nk.load(folder)
    if not isinstance(index, ShardedIndex):
        raise nk.InputError(f"{folder} is not a folder of shards")
    with connect(scheduler) as executor:
        found = index.search(read_vectors(queries), k, executor=executor, context=context)
    if out is None:
        return found._asdict()
    write_vectors(out, found.indices)
    return {"queries": len(found.indices), "k": k, "out": out}
