"""Fuzzes one reader under Atheris: python -m tests.fuzz FORMAT [libFuzzer's flags]."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nearkin"]):
    from tests.fuzz import readers

    name, *flags = sys.argv[1:]
    scratch = tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    corpus = Path("build", "fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, contents in enumerate(readers.READERS[name][2]):
        (corpus / f"sound{number}").write_bytes(contents)
        # Modules load on first use, and only those that load here are instrumented.
        readers.read(name, contents, folder)

limits = ["-max_total_time=600", "-timeout=20", "-rss_limit_mb=2000", f"-artifact_prefix={corpus}-"]
atheris.Setup(
    [sys.argv[0], str(corpus), *limits, *flags],
    lambda contents: readers.survive(name, contents, folder),
)
atheris.Fuzz()
