"""``nearkin new-plugin``.

``templates/KIND.py.txt`` is a working method of each kind. A first line of ``# declare: ...`` holds
more arguments for its description. The files round it are in ``templates/package``, and those in
``templates/cython`` add to them or take their place.
"""

import importlib.util
import keyword
import re
from pathlib import Path

from nearkin import registry
from nearkin.cli.printing import Report
from nearkin.errors import InputError
from nearkin.hookspecs import API_VERSION
from nearkin.method import Method

_TEMPLATES = Path(__file__).with_name("templates")
_DECLARE = "# declare:"
# Where each template goes. Any other is a module of the package.
_PLACES = {
    "README.md": "README.md",
    "pyproject.toml": "pyproject.toml",
    "setup.py": "setup.py",
    "MANIFEST.in": "MANIFEST.in",
    "test_method.py": "tests/test_method.py",
    "test_loops.py": "tests/test_loops.py",
}


def _names(project: str, kind: str) -> tuple[str, str]:
    """Return the names of the import package and of its method."""
    package = project.replace("-", "_").lower()
    name = package.removeprefix("nearkin_")
    if not re.fullmatch(r"[a-z]\w*[a-z\d]", name, re.ASCII) or keyword.iskeyword(name):
        raise InputError(f"the name is {project!r}; wanted one such as greedy or nearkin-greedy")
    if name == "auto" or name in registry.current().entries(kind):
        raise InputError(f"among {kind}, {name!r} is taken; choose another name")
    found = importlib.util.find_spec(package)
    if found and found.origin:
        raise InputError(f"{package} is a module already; choose a name such as nearkin-{name}")
    return package, name


def _templates(folder: str) -> dict[str, str]:
    paths = (_TEMPLATES / folder).glob("*.txt")
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


def _files(project: str, kind: str, cython: bool) -> dict[str, str]:
    package, name = _names(project, kind)
    description = registry.KINDS[kind]
    texts = _templates("package") | (_templates("cython") if cython else {})
    method, declared = _templates(".")[f"{kind}.py"], ""
    if method.startswith(_DECLARE):
        line, _, method = method.partition("\n")
        declared = f"\n            {line.removeprefix(_DECLARE).strip()},"
    texts["method.py"] = method
    with_options, without = texts.pop("hooks.py"), texts.pop("entry.py")
    texts["__init__.py"] = with_options if issubclass(description, Method) else without
    words = {
        "declared": declared,
        "project": project,
        "package": package,
        "name": name,
        "Name": name.title().replace("_", ""),
        "kind": kind,
        "description": description.__name__,
        "api": str(API_VERSION),
        "builders": ', "Cython>=3.1"' if cython else "",
    }
    files = {}
    for file, text in texts.items():
        for word, value in words.items():
            text = text.replace(f"{{{word}}}", value)
        files[_PLACES.get(file, f"src/{package}/{file}")] = text
    return files


def new_plugin(name: Path, /, *, kind: str, cython: bool = False) -> Report:
    """Write a package that installs, registers and passes the conformance kit, ready to edit.

    Parameters
    ----------
    name
        The new folder, which also names the package. Its method has that name, less any "nearkin-".
    kind
        What it offers, such as graph_matchers, extractors or steps.
    cython
        Write its inner loop in Cython, on nearkin's SIMD layer.
    """
    files = _files(name.name, kind.lower().replace("-", "_"), cython)
    if name.exists() and (not name.is_dir() or any(name.iterdir())):
        raise InputError(f"{name} exists already; choose another name, or move it away")
    for file, text in files.items():
        (name / file).parent.mkdir(parents=True, exist_ok=True)
        (name / file).write_text(text, encoding="utf-8")
    written = sorted(name / file for file in files)
    advice = f"\nNext, in {name}:  pip install . && nearkin check {name.name}"
    return Report({"files": written}, "\n".join([*map(str, written), advice]))
