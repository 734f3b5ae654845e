"""The public face of pipelines."""

import tomllib
from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import attrs

from nearkin.context import Context
from nearkin.errors import FormatError, InputError, TooLargeError, suggest
from nearkin.io.files import PathLike, existing_file, read_text
from nearkin.pipeline.cache import Cache
from nearkin.pipeline.graph import Graph
from nearkin.pipeline.reading import read_graph
from nearkin.pipeline.running import Run, prepare_inputs, run_graph
from nearkin.progress import Progress

MOST_BYTES = 4_000_000


def _override(document: dict[str, Any], key: str, value: Any) -> None:
    step, *names = key.split(".")
    steps = document.get("steps")
    table = steps.get(step) if isinstance(steps, dict) else None
    if not names or not isinstance(table, dict):
        known = steps if isinstance(steps, dict) else ()
        raise InputError(
            f"cannot set {key!r}: wanted STEP.KEY; as the step, {suggest(step, known)}"
        )
    for name in names[:-1]:
        inner = table.get(name, {})
        # A method given by name gains options by becoming a table.
        table[name] = inner if isinstance(inner, dict) else {"method": inner}
        table = table[name]
    table[names[-1]] = value


@attrs.frozen(repr=False)
class Pipeline:
    """Steps wired together by a TOML file, and checked whole. Make one with :meth:`read`."""

    _graph: Graph

    @classmethod
    def read(cls, path: PathLike, overrides: Mapping[str, Any] | None = None) -> "Pipeline":
        """Read and check a file.

        Parameters
        ----------
        overrides
            Values to use in place of the file's, by ``"STEP.KEY"``.
        """
        if existing_file(path).stat().st_size > MOST_BYTES:
            raise TooLargeError(f"{path} is over {MOST_BYTES:,} bytes, the limit for a pipeline")
        try:
            document = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise FormatError(f"{path} is not valid TOML: {error}") from error
        for key, value in (overrides or {}).items():
            _override(document, key, value)
        return cls(read_graph(document, Path(path)))

    def __repr__(self) -> str:
        return f"Pipeline({', '.join(self.inputs)} -> {', '.join(self.steps)})"

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs."""
        return self._graph.inputs

    @property
    def steps(self) -> tuple[str, ...]:
        """The names of the steps, in the order that they run."""
        return tuple(node.name for node in self._graph.nodes)

    def check(self, **inputs: Any) -> None:
        """Check a set of inputs, and run nothing."""
        prepare_inputs(self._graph, inputs)

    def run(
        self,
        *,
        cache: PathLike | None = None,
        executor: Executor | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
        **inputs: Any,
    ) -> Run:
        """Run every step, and return the results by step name. ``Run.write`` writes the outputs.

        Parameters
        ----------
        cache
            A folder of your own for results, so that a rerun does only what changed.
        executor
            Where mapped steps run, in place of this process's threads.
        seed
            By default the file's, or else 0.
        """
        context = Context.of(context, self._graph.seed if seed is None else seed, threads, progress)
        kept = None if cache is None else Cache(Path(cache).absolute())
        return run_graph(self._graph, inputs, context, kept, executor)
