"""`sparseg view`, read back with Rerun's own tool."""

import os
import subprocess
import sys
from pathlib import Path

import bagging
import stage

BIN = Path(sys.executable).parent


def view(folder, *flags, **options):
    command = [BIN / "sparseg", "view", folder / "bag", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_a_saved_recording_has_every_layer(tmp_path):
    bagging.write(tmp_path / "bag", stage.drive(2, lambda points: points[::9].copy()))
    result = view(tmp_path, "-o", tmp_path / "drive.rrd", "--versus", "open")
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    home = {"HOME": str(tmp_path)}
    subprocess.run([BIN / "rerun", "analytics", "disable"], env=home, check=True)
    command = [BIN / "rerun", "rrd", "print", tmp_path / "drive.rrd"]
    printed = subprocess.run(command, env=home, capture_output=True, text=True, check=True).stdout
    colorings = [f"points/{name}" for name in ("classes", "confidence", "errors", "disagreement")]
    for entity in (*colorings, "objects/boxes", "vehicle/grid", "path/", "milliseconds/network"):
        assert entity in printed, entity
    assert "--overwrite" in view(tmp_path, "-o", tmp_path / "drive.rrd").stderr


def test_with_no_display_it_says_how_to_save_the_recording(tmp_path):
    bagging.write(tmp_path / "bag", bagging.drive(1))
    result = view(tmp_path, env={k: v for k, v in os.environ.items() if "DISPLAY" not in k})
    assert result.returncode == 1 and "add -o drive.rrd" in result.stderr
