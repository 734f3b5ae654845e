"""Writes results to files, each in the format that its suffix names."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from nearkin.arrays import as_numbers
from nearkin.batch import Batch
from nearkin.errors import InputError
from nearkin.io.files import replacing
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.io.images import write_image
from nearkin.io.npy import write_array
from nearkin.io.plain import to_plain
from nearkin.pipeline import annotations
from nearkin.pipeline.graph import Output

#: In an output's name, this stands for the name of each item of a list.
ITEM = "{name}"


def _check_place(file: str) -> None:
    for flavour in (PurePosixPath, PureWindowsPath):
        if flavour(file).anchor or ".." in flavour(file).parts or not flavour(file).parts:
            raise InputError(f"{file!r} would be outside the output folder")


def _can_write(kind: type, suffix: str) -> bool:
    if kind is object or suffix == ".json":
        return True
    if suffix in PHOTO_SUFFIXES:
        return issubclass(kind, Image.Image | np.ndarray) or hasattr(kind, "draw")
    if suffix == ".npy":
        return issubclass(kind, np.ndarray | list | int | float)
    return hasattr(kind, "save") and not issubclass(kind, Image.Image)


def check(output: Output, given: Any) -> None:
    """Raise an error unless a result of type ``given`` can be written to this output."""
    _check_place(output.file)
    suffix = Path(output.file).suffix.lower()
    if ITEM in output.file:
        given = annotations.element_of(given)
        if given is None:
            raise InputError(f"{ITEM} is for lists, and {output.wire} is not one")
    if not any(_can_write(kind, suffix) for kind in annotations.classes(given)):
        is_list = issubclass(annotations.classes(given)[0], list)
        hint = f"put {ITEM} in the name, for a file each" if is_list else "try .json"
        raise InputError(f"{annotations.name_of(given)} cannot be written as {suffix!r}; {hint}")


def write_value(path: Path, value: Any, like: Any = None) -> None:
    """Write one result: as a picture, .npy or .json, or else through its own ``save``."""
    suffix = path.suffix.lower()
    if not _can_write(type(value), suffix):
        raise InputError(f"cannot write {path}: the result is {annotations.name_of(type(value))}")
    if suffix in PHOTO_SUFFIXES:
        write_image(path, value.draw() if hasattr(value, "draw") else value, like)
    elif suffix == ".npy":
        write_array(path, as_numbers(value, path.name))
    elif suffix == ".json":
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(to_plain(value)) + "\n", encoding="utf-8")
    else:
        value.save(path)


def files(output: Output, values: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name, the value and the model photo of each file of an output."""
    value = output.wire.follow(values)
    like = None if output.like is None else output.like.follow(values)
    if ITEM not in output.file:
        yield output.file, value, like
        return
    batch = Batch.of(value)
    models = dict(zip(like.names, like)) if isinstance(like, Batch) else {}
    stems = [
        os.path.splitext(n)[0] if Path(n).suffix.lower() in PHOTO_SUFFIXES else n
        for n in batch.names
    ]
    # Where a.jpg and a.png would land on one file, all names keep their suffixes.
    distinct = len({stem.casefold() for stem in stems}) == len(stems)
    for name, stem, item in zip(batch.names, stems, batch):
        file = output.file.replace(ITEM, stem if distinct else name)
        _check_place(file)
        yield file, item, models.get(name, None if models else like)
