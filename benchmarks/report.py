"""Writes the tables of docs/performance.md. Rows that were not run again stay as they are."""

import fcntl
import importlib.metadata
import inspect
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from benchmarks.harness import Row
from nearkin import simd

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_HEAD = "| Work | Measured | Quality | Target | Met |\n|---|---|---|---|---|"


def benchmarks_of(suite: ModuleType) -> list[str]:
    """Return the names of a suite's benchmarks, in the order written."""
    return [name.removeprefix("bench_") for name in vars(suite) if name.startswith("bench_")]


def line(row: Row, benchmark: str) -> str:
    """Return a row as Markdown, marked with the benchmark that gave it."""
    met = "" if row.met is None else "yes" if row.met else "**no**"
    cells = [cell.replace("|", "\\|") for cell in (row.work, row.measured, row.quality, row.target)]
    return f"| {' | '.join(cells)} | {met} <!-- {benchmark} --> |"


def _machine(peers: Sequence[str]) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    names = [re.split(r"[^\w.-]", requirement)[0] for requirement in peers]
    versions = "".join(f", {name} {importlib.metadata.version(name)}" for name in names)
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, level "
        f"`{simd.level()}`, Python {platform.python_version()}{versions}"
    )


def publish(suite: ModuleType, fresh: Mapping[str, Sequence[Row]]) -> None:
    """Put the rows of the benchmarks just run into the suite's section."""
    name = suite.__name__.rpartition(".")[2]
    title, _, method = inspect.cleandoc(suite.__doc__ or name).partition("\n")
    with PAGE.open("r+", encoding="utf-8") as page:
        fcntl.flock(page, fcntl.LOCK_EX)
        introduction, *rest = re.split(r"<!-- suite (\w+) -->\n", page.read())
        sections = dict(zip(rest[::2], rest[1::2]))
        earlier = sections.get(name, "").splitlines()
        lines = []
        for benchmark in benchmarks_of(suite):
            kept = [text for text in earlier if text.endswith(f"<!-- {benchmark} --> |")]
            lines += (
                [line(row, benchmark) for row in fresh[benchmark]] if benchmark in fresh else kept
            )
        sections[name] = "\n\n".join(
            [
                f"## {title.rstrip('.')}",
                "\n".join([_HEAD, *lines]),
                method.strip(),
                f"`make bench SUITE={name}`, on {_machine(suite.PEERS)}.\n\n",
            ]
        )
        page.seek(0)
        page.write(introduction + "".join(f"<!-- suite {n} -->\n{s}" for n, s in sections.items()))
        page.truncate()
