"""An index as arrays and JSON, for saving and pickling."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearkin import dispatch
from nearkin.arrays import Array, as_array
from nearkin.dispatch import Selection
from nearkin.kinds.index.snapshot import Snapshot
from nearkin.kinds.index.structure import Structure
from nearkin.kinds.index.vectors import DTYPES, as_metric, as_vectors
from nearkin.method import resolve

_FACTS = ("layout", "count", "dimension", "dtype", "metric")
_PREFIX = "structure."


def flatten(snapshot: Snapshot, searcher: Selection) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the metadata that :func:`restore` needs."""
    structure = snapshot.structure
    arrays = {_PREFIX + name: array for name, array in structure.arrays.items()}
    return {**arrays, **snapshot.own_arrays}, {
        **{name: getattr(structure, name) for name in _FACTS},
        "metadata": dict(structure.metadata),
        "builder": snapshot.builder.as_choice(),
        "searcher": searcher.as_choice(),
        "next_id": snapshot.next_id,
    }


def restore(arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> Snapshot:
    """Return a snapshot, once everything that a kernel would trust has been checked."""
    count, dimension, metric = int(facts["count"]), int(facts["dimension"]), facts["metric"]
    if count < 0 or dimension < 1 or facts["dtype"] not in [dtype.name for dtype in DTYPES]:
        raise ValueError("its count, dimension or dtype is out of range")
    if metric == "hamming" and facts["dtype"] != "uint8":
        raise ValueError("its bits are not packed in bytes")
    inner = {n.removeprefix(_PREFIX): a for n, a in arrays.items() if n.startswith(_PREFIX)}
    structure = Structure(
        facts["layout"], inner, dict(facts["metadata"]), count, dimension, facts["dtype"],
        as_metric(metric),
    )  # fmt: skip
    own: dict[str, Array] = {}
    for name, rows in (("kept", count), ("added", "n")):
        if name in arrays:
            own[name] = as_array(
                as_vectors(arrays[name], name, metric), name, None, (rows, dimension)
            )
    total = count + len(own.get("added", ()))
    for name, dtype in (("ids", np.int64), ("alive", np.bool_)):
        if name in arrays:
            own[name] = as_array(arrays[name], name, dtype, (total,))
    builder = dispatch.candidates("index_builders", dict(facts["builder"]))[0]
    snapshot = Snapshot(builder, structure, int(facts["next_id"]), **own)
    if snapshot.method.validate is not None:
        resolve(snapshot.method.validate)(structure)
    return snapshot
