"""``nearkin index``."""

from pathlib import Path
from typing import Any

import nearkin as nk
from nearkin.arrays import Array
from nearkin.errors import import_extra
from nearkin.io.files import refuse_overwriting
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.io.vectors import SUFFIXES, check_suffix, read_vectors, write_vectors
from nearkin.kinds.index.index import BuilderChoice, SearcherChoice
from nearkin.kinds.index.vectors import Metric
from nearkin.pipeline.outputs import write_value
from nearkin_plugins.vectors.compare import compare_indexes


def _open(path: Path) -> nk.Index:
    index = nk.load(path)
    if not isinstance(index, nk.Index):
        raise nk.InputError(f"{path} holds a {type(index).__name__}, not an index of vectors")
    return index


def _read_ids(path: Path | None) -> Array | None:
    return None if path is None else read_vectors(path).reshape(-1)


def _given(*paths: Path | None) -> list[Path]:
    return [path for path in paths if path is not None]


def _facts(index: nk.Index) -> dict[str, Any]:
    return {
        "method": index.method,
        "vectors": len(index),
        "dimension": index.dimension,
        "dtype": index.structure.dtype,
        "metric": index.metric,
        "layout": index.structure.layout,
        "bytes": index.nbytes,
        "bytes a vector": round(index.nbytes / len(index), 1) if len(index) else None,
        "searcher": index.searcher,
    }


def build(
    vectors: Path,
    /,
    *,
    out: Path,
    metric: Metric = "l2",
    recall: float | None = None,
    k: int = 10,
    batch_size: int | None = None,
    ids: Path | None = None,
    method: BuilderChoice = "auto",
    context: nk.Context,
) -> dict[str, Any]:
    """Index a file of vectors: exactly, unless a recall or a method is named.

    Parameters
    ----------
    vectors
        A .npy, .fvecs, .bvecs or .ivecs file.
    out
        The file for the index, such as base.nk.
    metric
        The distance. Under hamming, the vectors are packed bits.
    recall
        The share of the true k nearest that searches should find.
    k
        The number of neighbours that the recall is for.
    batch_size
        About how many queries each search will have, if few. It guides the choice of a method.
    ids
        A .npy or .ivecs file of one integer a vector; by default they count from 0.
    method
        The kind of index.
    """
    refuse_overwriting([out], _given(vectors, ids))
    if out.suffix.lower() in SUFFIXES:
        raise nk.InputError(f"{out} is named like a file of vectors; end it in .nk")
    index = nk.build_index(
        read_vectors(vectors),
        metric,
        method=method,
        ids=_read_ids(ids),
        recall=recall,
        k=k,
        batch_size=batch_size,
        context=context,
    )
    index.save(out)
    return {"out": out, **_facts(index)}


def search(
    index: Path,
    queries: Path,
    /,
    *,
    k: int = 10,
    out: Path | None = None,
    distances: Path | None = None,
    max_distance: float | None = None,
    allowed: Path | None = None,
    searcher: SearcherChoice = "auto",
    context: nk.Context,
) -> dict[str, Any]:
    """Find each query's nearest vectors. They are printed, unless a file is named.

    Parameters
    ----------
    index
        A saved index.
    queries
        A .npy, .fvecs, .bvecs or .ivecs file.
    k
        How many neighbours.
    out
        A .npy or .ivecs file for their ids. A missing neighbour is -1.
    distances
        A .npy or .fvecs file for their distances.
    max_distance
        Leave out anything farther.
    allowed
        A .npy or .ivecs file of the only ids to search among.
    searcher
        By default the index's own, with the settings that it was saved with.
    """
    for path, suffix in ((out, ".ivecs"), (distances, ".fvecs")):
        if path is not None and check_suffix(path) not in (".npy", suffix):
            raise nk.InputError(f"{path} must end in .npy or {suffix}")
    refuse_overwriting(_given(out, distances), _given(index, queries, allowed))
    if out is not None and distances is not None and out.resolve() == distances.resolve():
        raise nk.InputError("--out and --distances name one file")
    found = _open(index).search(
        read_vectors(queries),
        k,
        max_distance=max_distance,
        allowed=_read_ids(allowed),
        searcher=searcher,
        context=context,
    )
    for path, values in ((out, found.indices), (distances, found.distances)):
        if path is not None:
            write_vectors(path, values)
    if written := _given(out, distances):
        return {"queries": len(found.indices), "k": k, "written": written}
    return found._asdict()


def info(file: Path, /) -> dict[str, Any]:
    """Describe a saved index, once its checksums hold; or a file of vectors.

    Parameters
    ----------
    file
        An index, or a .npy, .fvecs, .bvecs or .ivecs file.
    """
    if file.suffix.lower() not in SUFFIXES:
        return _facts(_open(file))
    array = read_vectors(file)
    if array.ndim != 2:
        raise nk.InputError(f"{file} has shape {array.shape}; wanted (n, dimension)")
    count, dimension = array.shape
    return {"vectors": count, "dimension": dimension, "dtype": array.dtype.name}


def compare(
    vectors: Path,
    /,
    *,
    queries: Path | None = None,
    out: list[Path] | None = None,
    metric: Metric = "l2",
    k: int = 10,
    method: list[str] | None = None,
    batch_size: int | None = None,
    context: nk.Context,
) -> dict[str, Any]:
    """Build every installed index on your vectors, and measure recall, speed and memory.

    Parameters
    ----------
    vectors
        A .npy, .fvecs, .bvecs or .ivecs file.
    queries
        A file of real queries. By default, some of the vectors are held out.
    out
        A picture of the curves, or a .json file of their points. It can be repeated.
    metric
        The distance.
    k
        The number of neighbours.
    method
        An index to try, in place of all. It can be repeated.
    batch_size
        The queries in one call; by default all. 1 measures one query at a time.
    """
    refuse_overwriting(out or [], _given(vectors, queries))
    for path in out or []:  # Before the long part.
        if path.suffix.lower() in PHOTO_SUFFIXES:
            import_extra("matplotlib", "plot")
        elif path.suffix.lower() != ".json":
            raise nk.InputError(f"{path} must be a picture, such as .png, or .json")
    result = compare_indexes(
        read_vectors(vectors),
        None if queries is None else read_vectors(queries),
        metric=metric,
        k=k,
        methods=method,
        batch_size=batch_size,
        context=context,
    )
    for path in out or []:
        write_value(path, result)
    return {"points": result.points, "skipped": result.skipped}
