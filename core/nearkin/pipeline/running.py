"""Runs a checked graph, and records what ran."""

import collections
import copy
import operator
import os
import platform
import time
from collections.abc import Container, Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from nearkin import __version__, simd
from nearkin.batch import Batch, attempt_each
from nearkin.context import Context
from nearkin.errors import CancelledError, Error, InputError, suggest
from nearkin.io.files import PathLike, refuse_overwriting
from nearkin.io.folders import list_folder
from nearkin.pipeline import annotations, outputs
from nearkin.pipeline.cache import Cache, digest, surroundings, versions_of
from nearkin.pipeline.graph import Graph, Node
from nearkin.pipeline.signatures import as_argument, parse_text, signature_of


@attrs.frozen(eq=False, repr=False)
class Run(Mapping[str, Any]):
    """The results of a pipeline, by step name.

    Attributes
    ----------
    record
        Plain data: versions, the seed, and each step's methods, time, cache hits and failed items.
    """

    _graph: Graph
    _values: Mapping[str, Any]
    record: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.record["steps"]:
            raise KeyError(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        yield from self.record["steps"]

    def __len__(self) -> int:
        return len(self.record["steps"])

    def __repr__(self) -> str:
        return f"Run({', '.join(self)})"

    @property
    def failures(self) -> list[str]:
        """One line for each item that failed in a mapped step."""
        steps = self.record["steps"].items()
        return [f"{step}: {item}: {why}" for step, s in steps for item, why in s["failed"].items()]

    def write(self, folder: PathLike) -> list[Path]:
        """Write the files that the pipeline lists under ``[outputs]``, and return their paths."""
        planned = [
            (Path(folder, file), value, like)
            for output in self._graph.outputs
            for file, value, like in outputs.files(output, self._values)
        ]
        given = [self._values[name] for name in self._graph.inputs]
        for node in self._graph.nodes:  # Bare text among these is a word, not a path.
            given += [value for value in node.arguments.values() if not isinstance(value, str)]
        lists = (v for v in (*given, *self._values.values()) if isinstance(v, list | tuple))
        given += [item for value in lists for item in value]
        # A mapped array and an opened photo know their files.
        named = (getattr(item, "filename", item) for item in given)
        sources = (item for item in named if isinstance(item, str | os.PathLike))
        refuse_overwriting((path for path, *_ in planned), sources)
        for path, count in collections.Counter(path for path, *_ in planned).items():
            if count > 1:
                raise InputError(f"{count} outputs would be written to {path}; name them apart")
        for path, value, like in planned:
            outputs.write_value(path, value, like)
        return [path for path, *_ in planned]


@attrs.frozen
class _Call:
    """A step with the arguments that all of its items share. Workers get it by pickle."""

    node: Node
    shared: Mapping[str, Any]
    cache: Cache | None
    key: str

    def __call__(self, item: Mapping[str, Any], context: Context) -> tuple[Any, set[Any], bool]:
        """Return the result, the methods that made it, and whether it came from the cache."""
        key = digest([self.key, item]) if self.cache else ""
        if self.cache and (found := self.cache.get(key)):
            return *found, True
        own = copy.copy(context)
        own.methods = {("steps", self.node.use)}
        function = self.node.function
        extra = {"context": own} if "context" in signature_of(function).types else {}
        value = function(**self.shared, **item, **extra)
        if self.cache and not own.expired:  # A result cut short must not stand for a whole one.
            self.cache.put(key, value, own.methods)
        return value, own.methods, False


def _absolute(item: Any) -> Any:
    """Return a path in full, since workers have other working folders."""
    return Path(item).absolute() if isinstance(item, str | os.PathLike) else item


def _prepared_input(value: Any, wanted: Any, name: str) -> Any:
    """Return an input as a parameter wants it. Text may be a path, a number or a word."""
    if not isinstance(value, str | os.PathLike):
        is_paths = isinstance(value, list) and annotations.takes_path(
            annotations.element_of(wanted)
        )
        return list(map(_absolute, value)) if is_paths else value
    allowed = annotations.classes(wanted)
    if (
        isinstance(value, str)
        and not {str, object} & set(allowed)
        and not annotations.takes_path(wanted)
    ):
        value = parse_text(value)
    return as_argument(value, wanted, name, Path())


def _as_batch(value: Any, name: str, wanted: Any) -> Batch[Any]:
    if isinstance(value, str | os.PathLike):
        names = list_folder(value).photos
        if not names:
            raise InputError(f"{name} is {os.fspath(value)}, a folder with no photos")
        return Batch((Path(value, photo).absolute() for photo in names), names, name)
    if not isinstance(value, list | tuple | np.ndarray):
        raise InputError(f"`each` wants a list or a folder, but {name} is a {type(value).__name__}")
    batch = Batch.of(value)  # type: ignore[arg-type]
    items = map(_absolute, batch) if annotations.takes_path(wanted) else batch
    return Batch(items, batch.names, batch.family or name)


def prepare_inputs(graph: Graph, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the inputs, checked against every step that they are wired to."""
    for name in given:
        if name not in graph.inputs:
            raise InputError(f"{graph.path} has no input {name!r}; {suggest(name, graph.inputs)}")
    if missing := [name for name in graph.inputs if name not in given]:
        raise InputError(f"{graph.path} needs {' '.join(f'{name}=...' for name in missing)}")
    values = dict(given)
    for node in graph.nodes:
        types = signature_of(node.function).types
        for key, wire in node.all_wires.items():
            if wire.source in given and not wire.attributes:
                value, wanted = given[wire.source], types.get(key, Any)
                if key not in node.mapped:
                    _prepared_input(value, wanted, wire.source)
                elif not isinstance(values[wire.source], Batch):
                    values[wire.source] = _as_batch(value, wire.source, wanted)
    return values


def _aligned(arguments: dict[str, Any]) -> dict[str, Any]:
    """Cut the batches of each family down to the items that all of them still have."""
    families: dict[str, list[str]] = {}
    for batch in arguments.values():
        if isinstance(batch, Batch) and batch.family:
            present = set(batch.names)
            families[batch.family] = [
                n for n in families.get(batch.family, batch.names) if n in present
            ]
    return {
        key: value.among(families[value.family])
        if isinstance(value, Batch) and value.family
        else value
        for key, value in arguments.items()
    }


def _in_step(
    batches: dict[str, Batch[Any]], wholes: Mapping[str, list[str]], inputs: Container[str]
) -> dict[str, Any]:
    """Cut batches of several families down to the places at which all still have an item.

    ``wholes`` has the names that each family started with. Without it, a failure in one folder
    would pair each later item with the wrong one of another.
    """
    families = {batch.family for batch in batches.values()}
    if len(families) < 2:
        return batches
    names = [wholes[batch.family] for batch in batches.values()]
    if len(set(map(len, names))) > 1 and not all(family in inputs for family in families):
        names = [batch.names for batch in batches.values()]  # One was made from those left.
    if len(set(map(len, names))) > 1:
        sizes = " and ".join(str(len(whole)) for whole in names)
        raise InputError(f"`each` goes through its lists together, but they have {sizes} items")
    present = [set(batch.names) for batch in batches.values()]
    rows = [row for row in zip(*names) if all(map(operator.contains, present, row))]
    return {
        key: batch.among([row[column] for row in rows])
        for column, (key, batch) in enumerate(batches.items())
    }


def _arguments(
    node: Node, values: Mapping[str, Any], given: Mapping[str, Any], wholes: dict[str, list[str]]
) -> dict[str, Any]:
    types = signature_of(node.function).types
    found = {}
    for key, wire in node.all_wires.items():
        value, wanted = wire.follow(values), types.get(key, Any)
        if key in node.mapped:
            value = _as_batch(value, str(wire), wanted)
            wholes[value.family] = max(wholes.get(value.family, []), value.names, key=len)
        elif wire.source in given and key not in types and isinstance(value, str):
            value = parse_text(value)  # It is an option of a method, so read it as --set would.
        elif wire.source in given and not wire.attributes:
            # A folder that another step maps over is a list only to steps that take lists.
            takes_list = isinstance(value, Batch) and annotations.element_of(wanted) is not None
            value = (
                value if takes_list else _prepared_input(given[wire.source], wanted, wire.source)
            )
        found[key] = value
    found = _aligned(found)
    return _aligned(found | _in_step({key: found[key] for key in node.mapped}, wholes, given))


def _run_node(
    node: Node,
    wired: dict[str, Any],
    context: Context,
    cache: Cache | None,
    executor: Executor | None,
) -> tuple[Any, list[tuple[Any, set[Any], bool]], dict[str, str]]:
    """Return a node's result, the outcome of each call that it made, and why any item failed."""
    shared = {**node.arguments, **{key: wired[key] for key in node.wires}}
    cache = cache if node.step.cacheable else None
    key = digest([surroundings(), node.use, shared, context.seed]) if cache else ""
    if not node.mapped:
        if executor is not None and "executor" in signature_of(node.function).types:
            shared["executor"] = executor
        outcome = _Call(node, shared, cache, key)({}, context)
        value = outcome[0]
        if isinstance(value, Batch) and not value.family:
            value = Batch(value, value.names, node.name)
        return value, [outcome], {}
    batches = [wired[key] for key in node.mapped]
    items = [dict(zip(node.mapped, item)) for item in zip(*batches)]
    attempts = attempt_each(_Call(node, shared, cache, key), items, context, executor, node.name)
    done, errors = {}, {}
    for name, attempt in zip(batches[0].names, list(attempts)):
        if isinstance(attempt, Exception):
            errors[name] = attempt
        else:
            done[name] = attempt
    if errors and not done:
        raise next(iter(errors.values()))
    failed = {n: str(e) if isinstance(e, Error) else repr(e) for n, e in errors.items()}
    results = Batch((value for value, *_ in done.values()), done, batches[0].family)
    return results, list(done.values()), failed


def run_graph(
    graph: Graph,
    given: Mapping[str, Any],
    context: Context,
    cache: Cache | None,
    executor: Executor | None,
) -> Run:
    """Run every node, in order."""
    values = prepare_inputs(graph, given)
    steps = {}
    used: set[tuple[str, str]] = set()
    wholes: dict[str, list[str]] = {}
    for node in graph.nodes:
        started = time.perf_counter()
        try:
            wired = _arguments(node, values, given, wholes)
            values[node.name], outcomes, failed = _run_node(node, wired, context, cache, executor)
        except CancelledError:
            raise
        except Error as error:
            raise type(error)(f"{graph.path}, [steps.{node.name}]: {error}") from error
        methods = {method for _, methods, _ in outcomes for method in methods}
        used |= methods
        steps[node.name] = {
            "use": node.use,
            "methods": [f"{kind}: {name}" for kind, name in sorted(methods) if kind != "steps"],
            "seed": node.arguments.get("seed", context.seed),
            "seconds": time.perf_counter() - started,
            "computed": sum(not cached for *_, cached in outcomes),
            "cached": sum(cached for *_, cached in outcomes),
            "failed": failed,
        }
    context.methods |= used
    versions = {
        "python": platform.python_version(),
        "numpy": np.__version__,
        "nearkin": __version__,
    }
    versions |= {package: version for *_, package, version in versions_of(used)}
    record = {
        "versions": versions,
        "simd": simd.level(),
        "threads": context.threads,
        "steps": steps,
    }
    return Run(graph, values, record)
