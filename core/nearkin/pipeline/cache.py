"""Results on disk, found again by the content of the arguments, the seed and the versions.

An entry is a pickle inside a saved file, whose checksum catches damage. Reading a pickle can run
code, so a cache folder must be the user's own: a pipeline file cannot name one.
"""

import os
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import xxhash
from PIL import Image

from nearkin import __version__, registry
from nearkin.errors import InputError
from nearkin.io import saved


def _pickled(value: Any) -> bytes:
    try:
        return pickle.dumps(value, 5)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"a {type(value).__name__} cannot be cached ({error}); run with no cache, or declare "
            "the step with cacheable=False"
        ) from error


def _feed(state: Any, value: Any) -> None:
    state.update(f"<{type(value).__qualname__}>".encode())
    if isinstance(value, os.PathLike):
        _feed_path(state, Path(value))
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        state.update(f"{value.dtype.str}{value.shape}".encode())
        state.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
    elif isinstance(value, Image.Image):
        _feed(state, [value.mode, value.size, value.getpalette(), value.getexif().tobytes()])
        _feed(state, value.info.get("transparency"))
        state.update(value.tobytes())
    elif isinstance(value, Mapping):
        items = sorted(value.items(), key=lambda item: str(item[0]))
        _feed(state, items)
        # An argument or an option may name a file in plain text, as for the weights of a network.
        _feed(state, [Path(v) for _, v in items if isinstance(v, str) and os.path.isfile(v)])
    elif isinstance(value, list | tuple):
        state.update(f"{len(value)}{getattr(value, 'names', '')!a}".encode())
        for item in value:
            _feed(state, item)
    elif attrs.has(type(value)):
        _feed(state, [getattr(value, f.name) for f in attrs.fields(type(value)) if f.init])
    else:
        state.update(_pickled(value))


def _feed_path(state: Any, path: Path) -> None:
    for file in [path, *sorted(path.rglob("*"))] if path.is_dir() else [path]:
        state.update(os.fsencode(file.absolute()) + b"\0")
        if file.is_file():
            with file.open("rb") as contents:
                while block := contents.read(1 << 20):
                    state.update(block)


def digest(value: Any) -> str:
    """Return a hash of a value's content; for a path, of the name and the bytes of its files."""
    state = xxhash.xxh3_128()
    _feed(state, value)
    return state.hexdigest()


def versions_of(used: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Return each (kind, name) with the package and the version that now provide it."""
    plugins = registry.current()
    found = []
    for kind, name in sorted(used):
        entry = plugins.entries(kind).get(name)
        origin = registry.Origin("", "") if entry is None else plugins.origin(entry)
        found.append([kind, name, origin.package, origin.version])
    return found


def surroundings() -> str:
    """Return a hash of what else decides a result: our version, and what ``"auto"`` may choose."""
    plugins = registry.current()
    entries = [(kind, entry) for kind in registry.KINDS for entry in plugins.entries(kind).values()]
    return digest([__version__, sorted((k, e.name) for k, e in entries if plugins.is_automatic(e))])


@attrs.frozen
class Cache:
    """A folder of results."""

    folder: Path

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.nk"

    def get(self, key: str) -> tuple[Any, set[tuple[str, str]]] | None:
        """Return a result and the methods that made it, unless it is absent, damaged or stale."""
        try:
            entry = saved.read(self._path(key))
        except InputError:
            return None
        used = {(kind, name) for kind, name, *_ in entry.metadata["versions"]}
        if versions_of(used) != entry.metadata["versions"]:
            return None
        return pickle.loads(entry.arrays["pickle"].data), used

    def put(self, key: str, value: Any, used: set[tuple[str, str]]) -> None:
        """Keep a result, unless a plugin with no version to go by had a part in it."""
        versions = versions_of(used)
        if all(version for *_, version in versions):
            arrays = {"pickle": np.frombuffer(_pickled(value), np.uint8)}
            saved.write(self._path(key), "cached result", arrays, {"versions": versions})
