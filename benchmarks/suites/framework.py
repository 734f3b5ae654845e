"""The framework's own costs.

Start-up rows time whole new processes, less the time of an empty one. The first look-up loads every
plugin's description. The 50 plugins are generated packages, each with a method and its options.
Dispatch is the time of `index.search` for one query, less that of the searcher called directly.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import nearkin as nk
import nearkin_plugins
from benchmarks.harness import US, Row, duration, race
from nearkin import dispatch
from nearkin.method import resolve

PEERS = []
LOOK_UP = "import nearkin.registry as r; r.current().find('extractors', 'sift')"
PLUGIN = """
import attrs
import nearkin as nk

@attrs.frozen
class Options:
    rounds: int = 3

@nk.hookimpl
def nearkin_matchers():
    return [nk.Method(__name__, run=f"{__name__}.solver:solve", options=Options)]
"""


def _python(code, path=""):
    environment = {**os.environ, "PYTHONPATH": path}
    return lambda: subprocess.run([sys.executable, "-c", code], check=True, env=environment)


def bench_start_up():
    with tempfile.TemporaryDirectory() as folder:
        for name in (f"plugin_{number}" for number in range(50)):
            Path(folder, f"{name}.py").write_text(PLUGIN)
            info = Path(folder, f"{name}-1.0.dist-info")
            info.mkdir()
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            (info / "entry_points.txt").write_text(f"[nearkin]\n{name} = {name}\n")
        for package in (folder, *nk.__path__, *nearkin_plugins.__path__):  # As pip does.
            compileall.compile_dir(package, quiet=1)
        contestants = {
            "empty": _python("pass"),
            "numpy": _python("import numpy"),
            US: _python(LOOK_UP),
            "crowded": _python(LOOK_UP, folder),
        }
        timings = race(contestants, rounds=11)
    numpy, ours, crowded = (
        timings[name].seconds - timings["empty"].seconds for name in ("numpy", US, "crowded")
    )
    measured = f"{ours / numpy:.2f} of `import numpy` ({duration(ours)} against {duration(numpy)})"
    yield Row("`import nearkin` and a first look-up", measured, "", "under 2", ours < 2 * numpy)
    added = crowded - ours
    yield Row("50 more plugins, at start-up", duration(added), "", "under 50 ms", added < 0.05)


def bench_dispatch():
    vectors = np.random.default_rng(0).integers(0, 256, (256, 128), np.uint8)
    index, query, context, calls = nk.build_index(vectors), vectors[:1], nk.Context(threads=1), 2000
    problem = nk.SearchProblem(index.structure, query, 10)
    searcher = dispatch.select("searchers", index.searcher, problem)
    search = resolve(searcher.method.run)
    timings = race(
        {
            US: lambda: [index.search(query, 10) for _ in range(calls)],
            "direct": lambda: [search(problem, searcher.options, context) for _ in range(calls)],
        }
    )
    added = (timings[US].seconds - timings["direct"].seconds) / calls
    yield Row("Dispatch, in a one-query search", duration(added), "", "under 20 µs", added < 20e-6)
