"""``nearkin run``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nearkin.cli import printing
from nearkin.cluster import connect
from nearkin.context import Context
from nearkin.errors import InputError
from nearkin.pipeline.outputs import write_value
from nearkin.pipeline.pipeline import Pipeline
from nearkin.pipeline.signatures import parse_text


def _assignments(words: tuple[str, ...] | list[str]) -> dict[str, str]:
    found = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or name in found:
            raise InputError(f"found {word!r}; wanted NAME=VALUE, once for each name")
        found[name] = value
    return found


def run(
    file: Path,
    /,
    *inputs: str,
    out: Path = Path(),
    overrides: Annotated[list[str] | None, Parameter(name="--set")] = None,
    check: bool = False,
    cache: Path | None = None,
    scheduler: str | None = None,
    context: Context,
) -> printing.Report:
    """Run a TOML pipeline, and write its outputs with a record of the run.

    Parameters
    ----------
    file
        The pipeline.
    inputs
        NAME=VALUE for each of its inputs.
    out
        The folder for the outputs.
    overrides
        STEP.KEY=VALUE, to use in place of the file's. It can be repeated.
    check
        Check the file, and any inputs given, but run nothing.
    cache
        A folder of your own for results, so that a rerun does only what changed.
    scheduler
        The address of a Dask scheduler, whose workers run the mapped steps.
    """
    changes = {key: parse_text(text) for key, text in _assignments(overrides or []).items()}
    pipeline = Pipeline.read(file, changes)
    given = {
        name: str(Path(v).expanduser()) if v[:2] == "~/" else v
        for name, v in _assignments(inputs).items()
    }
    if given or not check:
        pipeline.check(**given)
    if check:
        return printing.Report({"valid": True, "steps": pipeline.steps}, f"{file} is valid")
    out.mkdir(parents=True, exist_ok=True)
    with connect(scheduler) as executor:
        results = pipeline.run(cache=cache, executor=executor, context=context, **given)  # type: ignore[arg-type]
    written = results.write(out)
    record = {"pipeline": file, "inputs": given, "overrides": changes, **results.record}
    write_value(out / f"{file.stem}.run.json", record)
    for failure in results.failures:
        printing.message(f"skipped {failure}")
    return printing.Report({"outputs": written, **record}, "\n".join(map(str, written)))
