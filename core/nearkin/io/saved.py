"""The saved-object format: named arrays and JSON, in a safetensors file.

Its metadata has two keys. ``nearkin`` is JSON with the ``format`` version, the object's ``type``
tag, its ``metadata`` and, under ``arrays``, each array's dtype, shape and XXH3 hash. ``checksum``
is the hash of that JSON. Nothing in a file is ever run or imported.
"""

import json
import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import attrs
import numpy as np
import xxhash

from nearkin.arrays import Array, aligned_empty, read_only
from nearkin.errors import FormatError
from nearkin.io.files import PathLike, existing_file, replacing

FORMAT_VERSION = 1
_MAPPED_FROM = 1 << 22
_HASHED_AT_ONCE = 1 << 20


@attrs.frozen(eq=False)
class Saved:
    """The contents of a saved file: a type tag, read-only arrays and JSON metadata."""

    tag: str
    arrays: Mapping[str, Array]
    metadata: Mapping[str, Any]
    path: Path


def _bytes(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def write(
    path: PathLike, tag: str, arrays: Mapping[str, Array], metadata: Mapping[str, Any]
) -> None:
    """Save an object's arrays and metadata. An earlier file stays whole until this one is."""
    import safetensors
    import safetensors.numpy

    # safetensors copies raw memory, so anything but C order would be saved scrambled.
    plain = {
        name: np.asarray(a, a.dtype.newbyteorder("<"), order="C") for name, a in arrays.items()
    }
    listing = {
        name: [array.dtype.str, array.shape, xxhash.xxh3_64_hexdigest(_bytes(array))]
        for name, array in plain.items()
    }
    header = json.dumps(
        {"format": FORMAT_VERSION, "type": tag, "metadata": metadata, "arrays": listing}
    )
    checksum = xxhash.xxh3_64_hexdigest(header.encode())
    with replacing(path) as scratch:
        try:
            safetensors.numpy.save_file(plain, scratch, {"nearkin": header, "checksum": checksum})
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error


def read(path: PathLike, *, verify: bool = True) -> Saved:
    """Open a saved file, with its large arrays memory-mapped and, if ``verify``, all hashed."""
    import safetensors

    path = existing_file(path)
    try:
        with safetensors.safe_open(path, "np") as checked:  # This checks every offset and size.
            stored = checked.metadata() or {}
        if "nearkin" not in stored:
            raise FormatError(f"{path} was not saved by nearkin")
        header = json.loads(stored["nearkin"])
        if header["format"] > FORMAT_VERSION:
            raise FormatError(
                f"{path} has format {header['format']}, and this nearkin reads up to "
                f"{FORMAT_VERSION}: upgrade nearkin"
            )
        if xxhash.xxh3_64_hexdigest(stored["nearkin"].encode()) != stored["checksum"]:
            raise ValueError("its header fails the checksum")
        with path.open("rb") as file:
            arrays = _read_arrays(file, header["arrays"], verify)
        return Saved(str(header["type"]), arrays, dict(header["metadata"]), path)
    except FormatError:
        raise
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise FormatError(f"{path} is damaged, cut short or not a saved object: {error}") from error


def _read_arrays(file: BinaryIO, listing: Mapping[str, Any], verify: bool) -> dict[str, Array]:
    # safetensors only gives copies, so the offsets to map come from its header.
    size = int.from_bytes(file.read(8), "little")
    places = json.loads(file.read(size))
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    arrays = {}
    for name, (dtype, shape, digest) in dict(listing).items():
        start, stop = (8 + size + offset for offset in places[name]["data_offsets"])
        if np.dtype(dtype).kind not in "buif":
            raise ValueError(f"array {name!r} does not hold numbers")
        array = np.frombuffer(mapped, np.uint8, stop - start, start).view(dtype).reshape(shape)
        if verify and _hash(file, start, stop) != digest:
            raise ValueError(f"array {name!r} fails its checksum")
        if array.nbytes < _MAPPED_FROM or not array.flags.aligned:
            copy = aligned_empty(array.shape, array.dtype)
            copy[...] = array
            array = read_only(copy)
        arrays[name] = array
    return arrays


def _hash(file: BinaryIO, start: int, stop: int) -> str:
    """Hash through reads, since touching the map would pull all of it into this process."""
    state = xxhash.xxh3_64()
    file.seek(start)
    for at in range(start, stop, _HASHED_AT_ONCE):
        state.update(file.read(min(_HASHED_AT_ONCE, stop - at)))
    return state.hexdigest()
