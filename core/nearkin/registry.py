"""Finds plugins, keeps what they offer, and remembers why any of them failed to load."""

import contextlib
import importlib.metadata
import os
import threading
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import pluggy

from nearkin import hookspecs
from nearkin.errors import InputError, PluginError, suggest
from nearkin.method import Entry

_PREFIX = "nearkin_"
#: Each kind, with the class of description that its hook returns.
KINDS: Mapping[str, type[Entry]] = {
    name.removeprefix(_PREFIX): typing.get_args(spec.__annotations__["return"])[0]
    for name, spec in vars(hookspecs).items()
    if name.startswith(_PREFIX)
}


@attrs.frozen
class Origin:
    """Where a plugin came from: its entry point's name, its package and that package's version."""

    plugin: str
    package: str
    version: str = ""

    @property
    def built_in(self) -> bool:
        """Whether the plugin ships with nearkin."""
        return self.package == "nearkin"

    def __str__(self) -> str:
        return f"plugin {self.plugin!r} of {self.package}"


@attrs.frozen
class Failure:
    """A plugin that was left out, why, and the names it would have offered, if known."""

    origin: Origin
    reason: str
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.origin} did not load: {self.reason}"


def _listed(variable: str) -> set[str]:
    return set(os.environ.get(variable, "").replace(",", " ").split())


class Registry:
    """The methods, steps, commands and types of a set of plugins.

    A plugin is taken whole or not at all. Lookups go through :func:`current`.
    """

    def __init__(self) -> None:
        self.failures: list[Failure] = []
        self._entries: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}
        self._origins: dict[Entry, Origin] = {}
        self._trusted = _listed("NEARKIN_AUTO")

    def discover(self) -> None:
        """Load every installed plugin but those in ``NEARKIN_DISABLE``, the built-in ones first."""
        disabled = _listed("NEARKIN_DISABLE")
        for origin, point in sorted(self._entry_points(), key=lambda item: not item[0].built_in):
            if disabled & {origin.plugin, origin.package}:
                self.failures.append(Failure(origin, "NEARKIN_DISABLE turns it off"))
                continue
            offers: dict[str, list[Entry]] = {}
            try:
                offers = _offers(point.load())
                self._add(offers, origin)
            except (Exception, SystemExit) as error:
                kind = "" if isinstance(error, PluginError) else f"{type(error).__name__}: "
                names = tuple(entry.name for entries in offers.values() for entry in entries)
                self.failures.append(Failure(origin, f"{kind}{error}", names))

    def _entry_points(self) -> list[tuple[Origin, importlib.metadata.EntryPoint]]:
        found = []
        seen = set()
        for distribution in importlib.metadata.distributions():
            try:
                if "[nearkin]" not in (distribution.read_text("entry_points.txt") or ""):
                    continue
                metadata = distribution.metadata
                package, version = metadata["Name"], metadata["Version"]
                points = distribution.entry_points.select(group="nearkin")
            except Exception as error:
                folder = getattr(distribution, "_path", distribution.locate_file(""))
                reason = f"{folder}/entry_points.txt is malformed ({error})"
                self.failures.append(Failure(Origin("?", os.path.basename(str(folder))), reason))
                continue
            # As with imports, the first copy of a package on the path hides the others.
            if package not in seen:
                seen.add(package)
                found += [(Origin(point.name, package, version), point) for point in points]
        return found

    def register(self, plugin: object, name: str) -> None:
        """Add a plugin that has no package, in place of any registered earlier under ``name``."""
        origin = Origin(name, "this program")
        self._add(_offers(plugin), origin)

    def _add(self, offers: Mapping[str, list[Entry]], origin: Origin) -> None:
        origins = {entry: own for entry, own in self._origins.items() if own != origin}
        tables = {
            kind: {name: entry for name, entry in table.items() if entry in origins}
            if len(origins) < len(self._origins)
            else dict(table)
            for kind, table in self._entries.items()
        }
        for kind, entries in offers.items():
            for entry in entries:
                if entry.name in tables[kind]:
                    owner = origins[tables[kind][entry.name]]
                    raise PluginError(f"among {kind}, {entry.name!r} is taken by {owner}")
                tables[kind][entry.name] = entry
                origins[entry] = origin
        self._origins, self._entries = origins, tables

    def entries(self, kind: str) -> Mapping[str, Any]:
        """Return all that is offered for a kind, by name."""
        if kind not in self._entries:
            raise InputError(f"there is no kind {kind!r}; {suggest(kind, KINDS)}")
        return self._entries[kind]

    def find(self, kind: str, name: str) -> Any:
        """Return the description called ``name``, or raise an error that says why there is none."""
        entries = self.entries(kind)
        if name in entries:
            return entries[name]
        for failure in self.failures:
            if name in (failure.origin.plugin, *failure.names):
                raise PluginError(f"{name!r} is not available: {failure}")
        notes = "".join(f"\n{failure}" for failure in self.failures)
        words = kind.replace("_", " ")
        raise InputError(f"{name!r} is not among the {words}; {suggest(name, entries)}{notes}")

    def origin(self, entry: Entry) -> Origin:
        """Return where a description came from."""
        return self._origins[entry]

    def is_automatic(self, entry: Entry) -> bool:
        """Return whether ``"auto"`` may choose it: it is built in, or named in ``NEARKIN_AUTO``."""
        origin = self._origins[entry]
        return origin.built_in or bool(self._trusted & {"all", origin.plugin, origin.package})


def _offers(plugin: object) -> dict[str, list[Entry]]:
    """Call one plugin's hooks, in a manager of its own so that its faults reach no other."""
    version = getattr(plugin, "NEARKIN_API_VERSION", hookspecs.API_VERSION)
    if version != hookspecs.API_VERSION:
        raise PluginError(
            f"it needs plugin API {version!r}, and this nearkin has {hookspecs.API_VERSION}"
        )
    hooks = [name for name in dir(plugin) if name.startswith(_PREFIX)]
    manager = pluggy.PluginManager("nearkin")
    manager.register(plugin)
    callers = manager.get_hookcallers(plugin) or []
    if not callers:
        hint = f"{hooks[0]} lacks @nearkin.hookimpl" if hooks else "it implements no hook"
        raise PluginError(hint)
    offers: dict[str, list[Entry]] = {}
    for caller in callers:
        kind = caller.name.removeprefix(_PREFIX)
        if kind not in KINDS or kind == caller.name:
            valid = (_PREFIX + known for known in KINDS)
            raise PluginError(f"there is no hook {caller.name}; {suggest(caller.name, valid)}")
        if any(implementation.argnames for implementation in caller.get_hookimpls()):
            raise PluginError(f"{caller.name} must take no arguments")
        wanted = KINDS[kind]
        offers[kind] = []
        for entries in caller():
            if not isinstance(entries, list | tuple) or any(
                not isinstance(entry, wanted) for entry in entries
            ):
                raise PluginError(f"{caller.name} must return a list of nearkin.{wanted.__name__}")
            offers[kind] += entries
    return offers


_lock = threading.RLock()
_current: Registry | None = None
_loading: Registry | None = None


def current() -> Registry:
    """Return the registry in use, finding the installed plugins on the first call."""
    global _current, _loading
    if _current is None:
        with _lock:
            if _loading is not None:  # A plugin is looking something up while it is imported.
                return _loading
            if _current is None:
                _loading = Registry()
                try:
                    _loading.discover()
                    _current = _loading
                finally:
                    _loading = None
    return _current


def register(plugin: object, name: str = "local") -> None:
    """Register a module or object with hooks, as in a notebook. A name used again replaces it."""
    with _lock:
        current().register(plugin, name)


@contextlib.contextmanager
def isolated(*plugins: object, installed: bool = True) -> Iterator[Registry]:
    """Use a fresh registry for a while: the given plugins, with or without the installed ones."""
    global _current
    fresh = Registry()
    if installed:
        fresh.discover()
    for number, plugin in enumerate(plugins):
        fresh.register(plugin, f"isolated {number + 1}")
    earlier, _current = _current, fresh
    try:
        yield fresh
    finally:
        _current = earlier
