"""The hooks through which mkdocs makes the front page and the reference from their sources."""

import html
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import nearkin
from nearkin import registry
from nearkin.cli.plugins import plugins


def _front() -> str:
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    return re.sub(r"\[([^]]+)\]\([A-Z]+(\.md)?\)", r"`\1`", readme.replace("](docs/", "]("))


def _names() -> Iterator[str]:
    yield "# Python reference\n\nEach name here is `nearkin.NAME`."
    stub = Path(nearkin.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    imports = re.findall(r"^from (\S+) import \(?\s*(\w+)", stub, re.MULTILINE)
    ordered = sorted(imports, key=lambda pair: (pair[1][0].isupper(), pair[1].lower()))
    for is_class, group in itertools.groupby(ordered, lambda pair: pair[1][0].isupper()):
        yield "## Classes" if is_class else "## Functions"
        yield from (f"::: {module}.{name}" for module, name in group)


def _table(head: str, rows: list[tuple[str, ...]]) -> str:
    lines = ("| " + " | ".join(cell.replace("|", "&#124;") for cell in row) + " |" for row in rows)
    return "\n".join([head, re.sub(r"[^|]+", "---", head), *lines])


def _methods() -> Iterator[str]:
    yield "# Methods, steps and commands\n\n`nearkin plugins NAME` prints the same."
    entries = plugins("nearkin").data["entries"]
    for kind in registry.KINDS:
        yield f"## {kind.replace('_', ' ').capitalize()}"
        own = [entry for entry in entries if entry["kind"] == kind]
        yield _table("| Name | Does |", [(f"`{e['name']}`", e["summary"]) for e in own])
        for entry in (entry for entry in own if entry["options"]):
            yield f"### Options of `{entry['name']}`"
            rows = [
                (f"`{o['name']}`", html.escape(o["type"]), f"`{o['default']!r}`", o["help"])
                for o in entry["options"]
            ]
            yield _table("| Option | Type | Default | Meaning |", rows)


def on_files(files: Files, config: Any) -> Files:
    """Add the generated pages."""
    pages = {"index.md": [_front()], "reference.md": _names(), "methods.md": _methods()}
    for name, parts in pages.items():
        files.append(File.generated(config, name, content="\n\n".join(parts)))
    return files
