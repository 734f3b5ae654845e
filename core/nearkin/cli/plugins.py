"""``nearkin plugins``."""

from collections.abc import Iterator
from typing import Any

import attrs

from nearkin import options, registry, simd
from nearkin.cli.printing import Report
from nearkin.errors import InputError, suggest
from nearkin.hookspecs import API_VERSION
from nearkin.method import Entry, Method


def _options(entry: Entry) -> Iterator[dict[str, Any]]:
    if isinstance(entry, Method):
        described = options.documentation(entry.options)
        defaults = attrs.asdict(entry.options(), recurse=False)
        for name, annotation in options.field_types(entry.options).items():
            default = defaults[name]
            yield {
                "name": name,
                "type": options.describe(annotation),
                "default": default
                if isinstance(default, int | float | str | None)
                else repr(default),
                "help": described.get(name, ""),
            }


def _describe(kind: str, entry: Entry) -> dict[str, Any]:
    origin = registry.current().origin(entry)
    described = {"kind": kind, "name": entry.name, "summary": entry.summary}
    described |= attrs.asdict(origin)
    try:
        return {**described, "options": list(_options(entry))}
    except Exception as error:  # One plugin's faulty options must not hide the others.
        return {**described, "summary": f"its options are faulty: {error!r}", "options": []}


def _lines(entries: list[dict[str, Any]], in_full: bool) -> Iterator[str]:
    kind = None
    for entry in entries:
        if entry["kind"] != kind:
            kind = entry["kind"]
            yield f"\n{kind}"
        package = f"{entry['package']} {entry['version']}".strip()
        yield f"  {entry['name']:<18} {entry['summary']} [{package}]"
        settings = [f"{option['name']}={option['default']!r}" for option in entry["options"]]
        if in_full:
            for setting, option in zip(settings, entry["options"]):
                yield f"      {setting} ({option['type']}): {option['help']}"
        elif settings:
            yield f"  {'':<18} {', '.join(settings)}"


def plugins(name: str | None = None, /) -> Report:
    """List every method, step and command, with its options and package, and any load failure.

    Parameters
    ----------
    name
        A kind, method, plugin or package, to see alone and with the help for each option.
    """
    found = registry.current()
    entries = [_describe(kind, e) for kind in registry.KINDS for e in found.entries(kind).values()]
    if name is not None:
        keys = ("kind", "name", "plugin", "package")
        known = {entry[key] for entry in entries for key in keys}
        known |= {word for f in found.failures for word in (f.origin.plugin, f.origin.package)}
        if name not in known:
            raise InputError(f"nothing is called {name!r}; {suggest(name, known)}")
        entries = [entry for entry in entries if name in (entry[key] for key in keys)]
    failures = [{**attrs.asdict(f.origin), "reason": f.reason} for f in found.failures]
    lines = [f"plugin API {API_VERSION}, SIMD level {simd.level()}", *_lines(entries, bool(name))]
    if failures:
        lines += ["\nnot loaded", *(f"  {failure}" for failure in found.failures)]
    data = {"api": API_VERSION, "simd": simd.level(), "entries": entries, "failures": failures}
    return Report(data, "\n".join(lines))
