"""An index as arrays and JSON, for saving and pickling."""

import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from nearkin import dispatch, registry
from nearkin.arrays import Array, as_array
from nearkin.io import mapped, saved
from nearkin.io.files import PathLike
from nearkin.kinds.index.part import Engine, Ids, Part, select_searcher
from nearkin.kinds.index.snapshot import Recipe, Snapshot
from nearkin.kinds.index.structure import Structure
from nearkin.kinds.index.vectors import DTYPES, as_metric, as_vectors
from nearkin.method import resolve

#: Ids stop here, which leaves room to number later rows.
MOST_ID = 2**63 - 2**40

_FACTS = ("layout", "count", "dimension", "dtype", "metric")
_MOST_COLUMNS = 1 << 30


def flatten(snapshot: Snapshot) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the metadata that :func:`restore` needs."""
    structure = snapshot.engine.structure
    arrays = {f"structure.{name}": array for name, array in structure.arrays.items()}
    for number, part in enumerate(snapshot.parts):
        arrays |= {f"part{number}.{name}": array for name, array in part.arrays.items()}
    return arrays, {
        **{name: getattr(structure, name) for name in _FACTS},
        "metadata": dict(structure.metadata),
        "recipe": attrs.asdict(snapshot.recipe),
        "builder": snapshot.builder.as_choice(),
        "searcher": snapshot.engine.searcher.as_choice(),
        "first_ids": [part.ids.first for part in snapshot.parts],
        "next_id": snapshot.next_id,
        "trained_on": snapshot.trained_on,
    }


def save(snapshot: Snapshot, path: PathLike) -> None:
    """Write a snapshot. Mapped vectors with gaps between them are packed on disk, not in memory."""
    arrays, metadata = flatten(snapshot)
    with contextlib.ExitStack() as stack:
        for name, array in arrays.items():
            if not array.flags.c_contiguous and mapped.is_mapped(array):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(tempfile.TemporaryFile(dir=Path(path).parent))
                file.writelines(batch.tobytes() for _, batch in mapped.batches(array))
                file.flush()
                arrays[name] = np.memmap(file, array.dtype, "r", shape=array.shape)
        saved.write(path, "Index", arrays, metadata)


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}


def _structure(arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> Structure:
    count, dimension, dtype = int(facts["count"]), int(facts["dimension"]), facts["dtype"]
    metric = as_metric(facts["metric"])
    dtypes = [known.name for known in DTYPES[: 1 if metric == "hamming" else None]]
    if not 0 <= count < 2**48 or not 0 < dimension <= _MOST_COLUMNS or dtype not in dtypes:
        raise ValueError("its count, dimension or dtype is out of range")
    metadata = dict(facts["metadata"])
    return Structure(facts["layout"], arrays, metadata, count, dimension, dtype, metric)


def _part(arrays: Mapping[str, Array], first: int, count: int, like: Structure) -> Part:
    def checked(name: str, dtype: type | None, *shape: int) -> Array | None:
        return as_array(arrays[name], name, dtype, shape) if name in arrays else None

    vectors = checked("vectors", None, count, like.dimension)
    if vectors is not None:
        vectors = as_vectors(vectors, "vectors", like.metric)
        if vectors.dtype.name not in (like.dtype, "float32", "float64"):
            raise ValueError(f"it has {vectors.dtype} vectors among {like.dtype} ones")
    if not 0 <= first < 2**63 - count or (not count and arrays.keys() - {"vectors"}):
        raise ValueError("its ids are out of range")
    ids = Ids(count, first, checked("ids", np.int64, count))
    return Part(ids, vectors, checked("alive", np.bool_, count))


def restore(arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> Snapshot:
    """Return a snapshot, once everything that a kernel would trust has been checked."""
    structure = _structure(_under("structure.", arrays), facts)
    parts = []
    for number, first in enumerate(facts["first_ids"]):
        own = _under(f"part{number}.", arrays)
        count = len(own["vectors"]) if number else structure.count
        parts.append(_part(own, int(first), count, structure))
    next_id = int(facts["next_id"])
    if not parts or not 0 <= next_id < 2**63 - 2**39:
        raise ValueError("it lists no rows, or its next id is out of range")
    builder = dispatch.candidates("index_builders", dict(facts["builder"]))[0]
    known = registry.current().entries("index_builders").values()
    judges = [builder.method, *(other for other in known if structure.layout in other.layouts)]
    for validate in filter(None, dict.fromkeys(getattr(b, "validate", None) for b in judges)):
        resolve(validate)(structure)
    engine = Engine(structure, select_searcher(structure, dict(facts["searcher"])))
    recipe = Recipe(**facts["recipe"])
    counts = recipe.k, recipe.batch_size or 1
    if not all(type(n) is int and n > 0 for n in counts) or not 0 < (recipe.recall or 1) <= 1:
        raise ValueError("its recall, k or batch size is out of range")
    return Snapshot(recipe, builder, engine, tuple(parts), next_id, int(facts["trained_on"]))
