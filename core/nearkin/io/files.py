"""Reading and writing whole files, with errors that name them."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from nearkin.errors import FormatError, InputError

PathLike: TypeAlias = str | os.PathLike[str]


def existing_file(path: PathLike) -> Path:
    """Return ``path``, once it is known to be a regular file."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"found {type(path).__name__}; wanted the path of a file")
    if not os.path.isfile(path):
        raise InputError(f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}")
    return Path(path)


def read_text(path: PathLike) -> str:
    """Return a UTF-8 file's text, less any byte-order mark and with plain line ends."""
    try:
        return existing_file(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text; save it as UTF-8 ({error})") from error


def refuse_overwriting(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise an error if an output would take the place of an input."""
    sources = {os.path.realpath(path) for path in inputs}
    for path in outputs:
        if os.path.realpath(path) in sources:
            raise InputError(f"{os.fspath(path)} is an input; write the result somewhere else")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` only once it is written whole.

    Missing folders are made, a link is written through, and permissions are kept.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{os.urandom(6).hex()}.part{target.suffix}")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        mode = scratch.stat().st_mode
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.chmod(mode)  # Some writers put a private file of their own in its place.
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
