"""Time paceline beside its peers, on the same problems in the same run, and check that the answers agree.

    uv run --project benchmarks python benchmarks/speed.py [ROW ...] [--quick]

It prints a Markdown table. A ratio is the fastest peer's time over ours, start-up apart. The exit status is 1
if a row's answers disagree or it breaks; a missed target is only marked.
"""

import argparse
import ast
import importlib
import multiprocessing
import sys
from pathlib import Path

from comparison import HEADER, Skipped, table_line

ROWS = {
    path.stem.replace("_", "-"): path for path in sorted((Path(__file__).parent / "rows").glob("[!_]*.py"))
}
# Not 0: a peer's Fortran may stop the process with that, in the middle of a row.
AGREED, DISAGREED = 64, 65


def run_row(name: str, quick: bool) -> None:
    """The whole life of a row's process."""
    agreed = True
    try:
        for result in importlib.import_module(f"rows.{ROWS[name].stem}").measure(quick):
            print(table_line(name, *result.cells()), flush=True)
            agreed &= result.agrees
    except ModuleNotFoundError as error:
        if error.name.startswith("paceline"):
            raise
        print(table_line(name, f"skipped: {error.name} is not installed"))
    except Skipped as reason:
        print(table_line(name, f"skipped: {reason}"))
    sys.exit(AGREED if agreed else DISAGREED)


def main() -> None:
    purposes = [
        f"  {name:22}{ast.get_docstring(ast.parse(path.read_text())).splitlines()[0]}"
        for name, path in ROWS.items()
    ]
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["rows:", *purposes]),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="all by default")
    parser.add_argument(
        "--quick", action="store_true", help="tiny sizes, which check the code and time nothing"
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")

    print(HEADER, flush=True)
    failed = False
    for name in options.rows or ROWS:
        # A process each, so that no row inherits another's threads, compiled kernels or GPU memory.
        process = multiprocessing.get_context("spawn").Process(target=run_row, args=(name, options.quick))
        process.start()
        process.join()
        if process.exitcode not in (AGREED, DISAGREED):
            print(table_line(name, f"**FAILED** with exit status {process.exitcode}"), flush=True)
        failed |= process.exitcode != AGREED
    sys.exit(failed)


if __name__ == "__main__":
    main()
