"""Runs benchmark suites, and writes their tables to docs/performance.md."""

import argparse
import importlib
import pkgutil
import subprocess
import sys

from benchmarks import blas, report, suites
from benchmarks.harness import SkipError


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"SUITE or SUITE.BENCHMARK, from {', '.join(known)}"
    )
    parser.add_argument("--install", action="store_true", help="install the peers first")
    parser.add_argument("--dry-run", action="store_true", help="print, and leave the docs alone")
    arguments = parser.parse_args()
    blas.use_best_kernels()
    for name in arguments.names or known:
        suite_name, _, only = name.partition(".")
        if suite_name not in known:
            parser.error(f"there is no suite {suite_name!r}; the choices are {', '.join(known)}")
        suite = importlib.import_module(f"{suites.__name__}.{suite_name}")
        if only and only not in report.benchmarks_of(suite):
            parser.error(f"{suite_name} has {', '.join(report.benchmarks_of(suite))}, not {only!r}")
        if arguments.install and suite.PEERS:
            subprocess.run([sys.executable, "-m", "pip", "install", "-q", *suite.PEERS], check=True)
        for benchmark in [only] if only else report.benchmarks_of(suite):
            rows = []
            try:
                for row in getattr(suite, f"bench_{benchmark}")():
                    print(report.line(row, benchmark), flush=True)
                    rows.append(row)
            except SkipError as reason:
                print(f"{suite_name}.{benchmark} skipped: {reason}", file=sys.stderr)
                continue
            if not arguments.dry_run:
                report.publish(suite, {benchmark: rows})


if __name__ == "__main__":
    main()
