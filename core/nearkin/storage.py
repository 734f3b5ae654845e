"""Restores saved objects, finding their classes through the registry."""

import os
from typing import Any

from nearkin import registry
from nearkin.errors import FormatError, PluginError
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.method import resolve

#: The file that stands for an object saved as a folder.
MANIFEST = "manifest.nk"


def load(path: PathLike, *, verify: bool = True) -> Any:
    """Open anything that nearkin saved.

    Parameters
    ----------
    path
        A saved file or folder. Large arrays stay on disk, memory-mapped.
    verify
        Whether to read the whole file once, to compare its checksums. Shapes and offsets are
        checked either way.
    """
    if isinstance(path, str | os.PathLike) and os.path.isdir(path):
        path = os.path.join(path, MANIFEST)
    contents = saved.read(path, verify=verify)
    types = registry.current().entries("types")
    if contents.tag not in types:
        raise FormatError(f"{path} holds a {contents.tag!r}, which no working plugin provides")
    try:
        return resolve(types[contents.tag].run).restore(contents)
    except (FormatError, PluginError):
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise FormatError(f"{path} is not a valid {contents.tag}: {error}") from error
