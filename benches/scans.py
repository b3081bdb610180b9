"""Helpers for the benchmarks of ground and obstacles: they read labelled scans and run sparseg."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

GROUND_IDS = [40, 44, 48, 49, 60, 72]
MODELS = ["semantickitti", "open"]

Mask = NDArray[np.bool_]
Points = NDArray[np.float32]


def parse_arguments(description: str | None) -> tuple[str, list[Path]]:
    """Returns the program to run, and the scans of one SemanticKITTI sequence."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sequence", type=Path, help="the folder with velodyne/ and labels/")
    parser.add_argument("--program", default="sparseg")
    arguments = parser.parse_args()
    scans = sorted(arguments.sequence.glob("velodyne/*.bin"))
    if not scans:
        parser.error(f"{arguments.sequence} has no velodyne/*.bin; give a sequence's folder")
    return arguments.program, scans


def read_points(scan: Path) -> Points:
    return np.fromfile(scan, "<f4").reshape(-1, 4)


def read_ids(scan: Path) -> NDArray[np.uint32]:
    return np.fromfile(scan.parents[1] / "labels" / f"{scan.stem}.label", "<u4") & 0xFFFF


def in_cloud(program: str, model: str, output: str, points: Points) -> Mask:
    """Runs sparseg on the points, and returns a mask of those that are in the cloud `output`."""
    with tempfile.TemporaryDirectory() as folder:
        scan, cloud = Path(folder, "scan.bin"), Path(folder, "cloud.pcd")
        points.tofile(scan)
        command = [program, "segment", str(scan), "-o", str(cloud), "--outputs", output]
        subprocess.run([*command, "-p", f"model:={model}"], check=True, capture_output=True)
        records = cloud.read_bytes().split(b"DATA binary\n", 1)[1]
    # The output holds the input's records unchanged, so points can be matched by their bytes.
    return np.isin(np.frombuffer(points.tobytes(), "V16"), np.frombuffer(records, "V16"))
