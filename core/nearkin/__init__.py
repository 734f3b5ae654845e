"""nearkin finds correspondences between vectors, photos, patches, graphs and labels.

Everything loads on first use. ``__init__.pyi`` lists the core's names; any other name is a step or
a type that a plugin offers.
"""

import functools
import importlib
import importlib.util
import os
import re
from typing import Any

__version__ = "0.1.0"


@functools.cache
def _core_names() -> dict[str, str]:
    with open(f"{os.path.splitext(__file__)[0]}.pyi", encoding="utf-8") as stub:
        imports = re.findall(r"^from (nearkin\.\S+) import \(?\s*(\w+)", stub.read(), re.MULTILINE)
    return {name: module for module, name in imports}


def _plugin_names() -> dict[str, Any]:
    from nearkin import registry

    plugins = registry.current()
    return {**plugins.entries("steps"), **plugins.entries("types")}


def __getattr__(name: str) -> Any:
    if name in _core_names():
        globals()[name] = getattr(importlib.import_module(_core_names()[name]), name)
        return globals()[name]
    if name == "__all__":
        return [name for name in __dir__() if not name.startswith("_")]
    missing = f"module 'nearkin' has no attribute {name!r}"
    if name.startswith("_"):
        raise AttributeError(missing)
    if importlib.util.find_spec(f"nearkin.{name}"):
        return importlib.import_module(f"nearkin.{name}")
    from nearkin import method, registry

    if name in (offered := _plugin_names()):
        return method.resolve(offered[name].run)
    raise AttributeError("\n".join([missing, *map(str, registry.current().failures)]))


def __dir__() -> list[str]:
    offered = _plugin_names().items()
    usable = (n for n, e in offered if not e.requires or importlib.util.find_spec(e.requires))
    return sorted({*_core_names(), *usable, "get_include", "__version__"})


def get_include() -> str:
    """Return the folder to put on Cython's and the C compiler's include paths."""
    return os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
