"""Evaluates every bag in a folder on a Dask cluster, and merges the reports.

Each worker needs sparseg, and must find the bags under the same path.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from distributed import Client


def sparseg(*arguments: str | Path) -> str:
    command = [sys.executable, "-m", "sparseg", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def evaluate(bag: Path, flags: list[str]) -> str:
    # Dask runs one task on each core, so each task uses one thread.
    return sparseg("eval", bag, "--json", "-p", "threads:=1", *flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to sparseg eval.")
    parser.add_argument("folder", type=Path, help="a folder that holds only bags")
    parser.add_argument("--scheduler", help="the Dask scheduler's address (default: run locally)")
    arguments, flags = parser.parse_known_args()
    bags = sorted(arguments.folder.absolute().iterdir())

    local = {} if arguments.scheduler else {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(arguments.scheduler, **local) as client:
        reports = client.gather(client.map(evaluate, bags, flags=flags))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.json") for number in range(len(reports))]
        for file, report in zip(files, reports, strict=True):
            file.write_text(report)
        print(sparseg("merge", *files, "--json"))


if __name__ == "__main__":
    main()
