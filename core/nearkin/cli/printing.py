"""Results go to standard output, as text or JSON. Messages go to standard error."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from nearkin.io.plain import to_plain


@attrs.frozen
class Report:
    """A command's result with its own text or exit status. Otherwise a dictionary will do."""

    data: Any
    text: str | None = None
    status: int = 0


def _printable(text: str) -> str:
    """Escape what a terminal would obey or could not show, such as controls in a file's name."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def is_watched() -> bool:
    """Return whether standard error is a terminal."""
    return sys.stderr.isatty()


def message(text: str) -> None:
    """Tell the user something that is not the result."""
    print(_printable(f"nearkin: {text}"), file=sys.stderr)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return (", " if any(isinstance(v, str | list) for v in value) else " ").join(
            map(_cell, value)
        )
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_cell(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e4 else f"{value:.12g}"
    return "none" if value is None else str(value).replace("\n", "\\n")


def _table(rows: list[list[Any]]) -> Iterator[str]:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip()


def _lines(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            nested = isinstance(item, Mapping) or (
                isinstance(item, list) and any(isinstance(v, list | Mapping) for v in item)
            )
            if nested and item:
                yield f"{key}:"
                yield from (f"  {line}" for line in _lines(item))
            else:
                yield f"{key}: {_cell(item)}".rstrip()
    elif isinstance(value, list) and value and all(isinstance(v, Mapping) for v in value):
        keys = list(dict.fromkeys(key for row in value for key in row))
        yield from _table([keys, *([row.get(key, "") for key in keys] for row in value)])
    elif (
        isinstance(value, list) and len({len(v) if isinstance(v, list) else -1 for v in value}) == 1
    ):
        yield from _table([row if isinstance(row, list) else [row] for row in value])
    else:
        yield from map(_cell, value if isinstance(value, list) else [value])


def report(result: Any, as_json: bool) -> int:
    """Print what a command returned, and return its exit status."""
    whole = result if isinstance(result, Report) else Report(result)
    if as_json:
        print(json.dumps(to_plain(whole.data)))
    elif whole.text is not None:
        print(_printable(whole.text))
    elif whole.data is not None:
        print(_printable("\n".join(_lines(to_plain(whole.data)))))
    return whole.status
