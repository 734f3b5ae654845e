"""A checked pipeline, as data."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from nearkin import registry
from nearkin.batch import Batch
from nearkin.errors import InputError
from nearkin.method import Step, resolve


@attrs.frozen
class Wire:
    """An input or a step's result, or an attribute of one."""

    source: str
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.source, *self.attributes))

    def follow(self, values: Mapping[str, Any]) -> Any:
        """Return the value at the far end."""
        value = values[self.source]
        for name in self.attributes:
            value = self._attribute(value, name)
        return value

    def _attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, list) and not (isinstance(value, Batch) and name == "names"):
            batch = Batch.of(value)
            return Batch((self._attribute(item, name) for item in batch), batch.names, batch.family)
        if isinstance(value, Mapping) and name in value:
            return value[name]
        if not hasattr(value, name) or callable(getattr(value, name)):
            raise InputError(f"{self}: a {type(value).__name__} has no attribute {name!r}")
        return getattr(value, name)


@attrs.frozen
class Node:
    """One use of a step: its fixed arguments, those wired, and those mapped over."""

    name: str
    use: str
    arguments: Mapping[str, Any]
    wires: Mapping[str, Wire]
    mapped: Mapping[str, Wire]

    @property
    def step(self) -> Step:
        """The step's description."""
        return registry.current().find("steps", self.use)  # type: ignore[no-any-return]

    @property
    def function(self) -> Callable[..., Any]:
        """The step's function."""
        return resolve(self.step.run)  # type: ignore[no-any-return]

    @property
    def all_wires(self) -> dict[str, Wire]:
        """The wires of both sorts, by parameter."""
        return {**self.wires, **self.mapped}


@attrs.frozen
class Output:
    """A file to write, and the photo whose metadata it keeps."""

    file: str
    wire: Wire
    like: Wire | None = None


@attrs.frozen
class Graph:
    """A pipeline's nodes, each after all that it needs."""

    path: Path
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]
    seed: int | None
