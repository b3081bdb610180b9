"""Compares the time of sparseg, with all outputs, with KISS-ICP plus Patchwork++ on one drive."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pypatchworkpp

from ground import KITTI_HEIGHT
from odometry import by_kiss_icp

TURNS = 3


def patchwork_ms(scans: list[Path]) -> float:
    parameters = pypatchworkpp.Parameters()
    parameters.sensor_height = KITTI_HEIGHT
    estimator, seconds = pypatchworkpp.patchworkpp(parameters), 0.0
    for scan in scans:
        points = np.fromfile(scan, "<f4").reshape(-1, 4)
        began = time.perf_counter()
        estimator.estimateGround(points)
        seconds += time.perf_counter() - began
    return 1e3 * seconds / len(scans)


def sparseg_ms(scans: list[Path], program: str, threads: int) -> float:
    """Times the whole command, per scan. Unlike the other times, this includes file I/O."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["-o", f"{folder}/out.mcap", "--outputs=all", "-p", f"threads:={threads}"]
        command = [program, "segment", str(scans[0].parent), *options]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return 1e3 * (time.perf_counter() - began) / len(scans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sequence", type=Path, help="a KITTI sequence with velodyne/*.bin and no poses"
    )
    parser.add_argument("--program", default="sparseg")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    scans = sorted(arguments.sequence.glob("velodyne/*.bin"))
    turns = []
    for _ in range(TURNS):
        kiss_icp = float(np.mean(by_kiss_icp(scans, 1.0, arguments.threads)[1]))
        patchwork = patchwork_ms(scans)
        ours = sparseg_ms(scans, arguments.program, arguments.threads)
        turns.append((kiss_icp, patchwork, kiss_icp + patchwork, ours))
    names = ["KISS-ICP", "Patchwork++", "The two together", "sparseg, with all outputs"]
    print("| | ms a scan |\n|---|---|")
    for name, times in zip(names, zip(*turns, strict=True), strict=True):
        print(f"| {name} | {median(times):.0f} |")


if __name__ == "__main__":
    main()
