"""From a TOML document to a graph of steps, with every name, option and wire checked."""

import contextlib
import graphlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from nearkin import registry
from nearkin.batch import Batch
from nearkin.errors import InputError, PluginError, suggest
from nearkin.method import resolve
from nearkin.options import convert
from nearkin.pipeline import annotations, outputs
from nearkin.pipeline.graph import Graph, Node, Output, Wire
from nearkin.pipeline.signatures import SUPPLIED, as_argument, check_methods, signature_of

_TOP_KEYS = ("inputs", "steps", "outputs", "seed")
#: The keywords of ``Pipeline.run``, which no input may be called.
_RESERVED = ("seed", "threads", "progress", "context", "cache", "executor")


class _Faults(list[str]):
    """Everything found wrong so far, each with its place."""

    @contextlib.contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except (InputError, PluginError) as error:
            self.append(f"{place}: {error}")


def _table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} is {value!r}; wanted a table")
    return value


def _known_keys(table: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"there is no key {key!r}; {suggest(key, known)}")


def read_graph(document: Mapping[str, Any], path: Path) -> Graph:
    """Return the graph that a document describes, or raise an error that lists all its faults."""
    faults = _Faults()
    with faults.at(str(path)):
        _known_keys(document, _TOP_KEYS)
        inputs = _inputs(document.get("inputs", []))
        seed = convert(document.get("seed"), int | None, "seed")
        steps = _table(document.get("steps", {}), "steps")
        listed = _table(document.get("outputs", {}), "outputs")
        if not steps:
            raise InputError("there are no steps; add a [steps.NAME] table")
    if faults:
        raise InputError(faults[0])
    names = [*inputs, *steps]
    nodes = {}
    for name, table in steps.items():
        with faults.at(f"{path}, [steps.{name}]"):
            if name in inputs or "." in name:
                raise InputError("a step's name must differ from every input's, and have no dot")
            nodes[name] = _node(name, _table(table, "it"), names, path.parent)
    types: dict[str, Any] = dict.fromkeys(names, Any)
    ordered: list[Node] = []
    with faults.at(str(path)):
        ordered = _in_order(nodes)
    for node in ordered:
        with faults.at(f"{path}, [steps.{node.name}]"):
            types[node.name] = _check_wiring(node, types)
    written = []
    for file, source in listed.items():
        with faults.at(f"{path}, [outputs] {file!r}"):
            written.append(_output(file, source, types))
    if faults:
        raise InputError("\n".join(faults))
    return Graph(path, inputs, tuple(ordered), tuple(written), seed)


def _inputs(names: Any) -> tuple[str, ...]:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"inputs is {names!r}; wanted a list of names")
    for name in names:
        if name in _RESERVED or not name or set(name) & set(".=") or names.count(name) > 1:
            raise InputError(
                f"{name!r} cannot name an input: names are distinct, have no dot or =, and are "
                f"none of {', '.join(_RESERVED)}"
            )
    return tuple(names)


def _wire(text: Any, names: Any) -> Wire:
    if not isinstance(text, str):
        raise InputError(f'found {text!r}; wanted an input, a step or "step.attribute"')
    source, *attributes = text.split(".")
    if source not in names:
        raise InputError(f"there is no input or step {source!r}; {suggest(source, names)}")
    return Wire(source, tuple(attributes))


def _node(name: str, table: dict[str, Any], names: list[str], folder: Path) -> Node:
    given = dict(table)
    if not isinstance(use := given.pop("use", None), str):
        raise InputError('it needs  use = "NAME", the name of a registered step')
    signature = signature_of(resolve(registry.current().find("steps", use).run))
    wires, mapped = (
        {key: _wire(text, names) for key, text in _table(given.pop(part, {}), part).items()}
        for part in ("from", "each")
    )
    keys = [*given, *wires, *mapped]
    for key in keys:
        if keys.count(key) > 1 or key in SUPPLIED:
            raise InputError(f"{key!r} is {'set by the run' if key in SUPPLIED else 'given twice'}")
    check_methods(signature, given, {*wires, *mapped})
    for key in signature.types:
        if key not in (*keys, *signature.defaults, *SUPPLIED):
            raise InputError(f"{use} needs {key!r}: wire it in `from`, or give it a value")
    arguments = {
        key: as_argument(value, signature.types[key], key, folder)
        if key in signature.types
        else value
        for key, value in given.items()
    }
    return Node(name, use, arguments, wires, mapped)


def _in_order(nodes: Mapping[str, Node]) -> list[Node]:
    needs = {
        name: [wire.source for wire in node.all_wires.values()] for name, node in nodes.items()
    }
    try:
        order = graphlib.TopologicalSorter(needs).static_order()
        return [nodes[name] for name in order if name in nodes]
    except graphlib.CycleError as error:
        raise InputError(f"the steps form a loop: {' -> '.join(error.args[1])}") from error


def _type_of(wire: Wire, types: Mapping[str, Any]) -> Any:
    found = types[wire.source]
    for name in wire.attributes:
        found = annotations.attribute_of(found, name)
    return found


def _check_wiring(node: Node, types: Mapping[str, Any]) -> Any:
    """Return the type of a step's result, once all that it is wired to fits."""
    signature = signature_of(node.function)
    for key, wire in node.all_wires.items():
        given, wanted = _type_of(wire, types), signature.types.get(key, Any)
        if key in node.mapped:
            if annotations.element_of(given) is None:
                raise InputError(f"`each` wants a list, but {wire} is {annotations.name_of(given)}")
            given = annotations.element_of(given)
        # A list would pass for an array, but a mapped step's results are rarely one.
        if not annotations.fits(given, wanted) or _needs_each(given, wanted):
            hint = "; map over it with `each`" if _needs_each(given, wanted) else ""
            raise InputError(
                f"{key} wants {annotations.name_of(wanted)}, but {wire} is "
                f"{annotations.name_of(given)}{hint}"
            )
    return Batch[signature.gives] if node.mapped else signature.gives  # type: ignore[name-defined]


def _needs_each(given: Any, wanted: Any) -> bool:
    if not issubclass(annotations.classes(given)[0], list):
        return False
    item = annotations.element_of(given)
    is_record = all(attrs.has(kind) for kind in annotations.classes(item))
    takes_list = annotations.element_of(wanted) not in (None, Any)
    if object in annotations.classes(wanted) or takes_list:
        return False
    return annotations.fits(item, wanted) and (is_record or not annotations.fits(given, wanted))


def _output(file: str, source: Any, types: Mapping[str, Any]) -> Output:
    table = source if isinstance(source, dict) else {"from": source}
    if "from" not in table and len(table) == 1 and "." not in file:
        raise InputError(f'put a name with a dot in quotes, as in "{file}.{next(iter(table))}"')
    _known_keys(table, ("from", "like"))
    wire = _wire(table.get("from"), types)
    output = Output(file, wire, _wire(table["like"], types) if "like" in table else None)
    outputs.check(output, _type_of(wire, types))
    return output
