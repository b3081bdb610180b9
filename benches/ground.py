"""Scores sparseg's ground beside Patchwork++'s, on a SemanticKITTI sequence."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pypatchworkpp
from numpy.typing import NDArray

GROUND_IDS = [40, 44, 48, 49, 60, 72]
UNSCORED_IDS = [0, 1]
KITTI_HEIGHT = 1.73

Mask = NDArray[np.bool_]


def read_points(scan: Path) -> NDArray[np.float32]:
    return np.fromfile(scan, "<f4").reshape(-1, 4)


def by_sparseg(program: str, model: str, scan: Path) -> Mask:
    with tempfile.NamedTemporaryFile(suffix=".pcd") as output:
        command = [program, "segment", str(scan), "-o", output.name, "--outputs", "ground"]
        subprocess.run([*command, "-p", f"model:={model}"], check=True, capture_output=True)
        ground = Path(output.name).read_bytes().split(b"DATA binary\n", 1)[1]
    # The cloud has the scan's own records, so equal bytes find each one again.
    return np.isin(np.fromfile(scan, "V16"), np.frombuffer(ground, "V16"))


def by_patchwork(scan: Path) -> Mask:
    parameters = pypatchworkpp.Parameters()
    parameters.sensor_height = KITTI_HEIGHT
    estimator, points = pypatchworkpp.patchworkpp(parameters), read_points(scan)
    estimator.estimateGround(points)
    return np.isin(np.arange(len(points)), estimator.getGroundIndices())


def row(name: str, find_ground: Callable[[Path], Mask], scans: list[Path]) -> str:
    labels = [scan.parents[1] / "labels" / f"{scan.stem}.label" for scan in scans]
    ids = np.concatenate([np.fromfile(path, "<u4") & 0xFFFF for path in labels])
    scored = ~np.isin(ids, UNSCORED_IDS)
    true = np.isin(ids, GROUND_IDS)[scored]
    found = np.concatenate([find_ground(scan) for scan in scans])[scored]
    shares = [(true & found).sum() / whole.sum() for whole in (found, true, true | found)]
    return f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path, help="the folder with velodyne/ and labels/")
    parser.add_argument("--program", default="sparseg")
    arguments = parser.parse_args()
    scans = sorted(arguments.sequence.glob("velodyne/*.bin"))
    if not scans:
        parser.error(f"{arguments.sequence} has no velodyne/*.bin; give a sequence's folder")
    rows = [row("Patchwork++", by_patchwork, scans)]
    for model in ("semantickitti", "open"):
        rows.append(row(model, partial(by_sparseg, arguments.program, model), scans))
    print("| Ground by | Precision | Recall | IoU |\n|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
