"""Runs the sparseg commands that are written in Rust, to read scans and to score models."""

import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "sparseg"]


def run(*arguments: str | Path, shows_log: bool = False) -> str:
    """Runs sparseg and returns its stdout. With `shows_log`, its stderr goes to the user."""
    log = None if shows_log else subprocess.PIPE
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=log, text=True)
    if done.returncode == 0:
        return done.stdout
    if shows_log:
        sys.exit(1)
    raise ValueError(done.stderr.rpartition("error: ")[2].strip())
