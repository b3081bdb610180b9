"""Compares the accuracy and speed of sparseg's odometry with KISS-ICP, on the same drive."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP
from numpy.typing import NDArray
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

Poses = NDArray[np.float64]
SPAN = 10  # The drift is measured over this many scans.
WRONG_STEP_M, WRONG_STEP_RAD = 0.3, np.radians(5)
PERIOD_NS = 100_000_000


def by_kiss_icp(scans: list[Path], voxel_size: float, threads: int) -> tuple[Poses, list[float]]:
    """Returns the poses, and each scan's time in milliseconds."""
    config = load_config(None)
    config.data.deskew, config.mapping.voxel_size = False, voxel_size
    config.registration.max_num_threads = threads
    odometry, poses, times = KissICP(config), [], []
    for scan in scans:
        points = np.fromfile(scan, "<f4").reshape(-1, 4)[:, :3].astype(np.float64)
        began = time.perf_counter()
        odometry.register_frame(points, np.zeros(0))
        times.append(1e3 * (time.perf_counter() - began))
        poses.append(odometry.last_pose.copy())
    return np.array(poses), times


def by_sparseg(scans: list[Path], program: str, threads: int) -> tuple[Poses, list[float]]:
    """Returns the poses, and each scan's time in milliseconds. A missing pose is all NaN."""
    poses, times, first_stamp = np.full((len(scans), 4, 4), np.nan), [], None
    with tempfile.TemporaryDirectory() as folder:
        bag = Path(folder, "out.mcap")
        options = ["--outputs=odometry", "-p", f"threads:={threads}"]
        command = [program, "segment", str(scans[0].parent), "-o", str(bag), *options]
        subprocess.run(command, check=True, capture_output=True)
        with AnyReader([bag]) as reader:
            for connection, stamp, data in reader.messages():
                first_stamp = stamp if first_stamp is None else first_stamp
                message = reader.deserialize(data, connection.msgtype)
                if connection.topic.endswith("/timing"):
                    stages = {entry.key: entry.value for entry in message.status[0].values}
                    times.append(float(stages["odometry_ms"]))
                elif connection.topic.endswith("/odometry"):
                    at, turn = message.pose.pose.position, message.pose.pose.orientation
                    pose = np.eye(4)
                    pose[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
                    pose[:3, 3] = at.x, at.y, at.z
                    poses[round((stamp - first_stamp) / PERIOD_NS)] = pose
    return poses, times


def errors(truth: Poses, found: Poses, span: int) -> Poses:
    """Returns the relative pose error over each run of `span` steps whose scans all have a pose."""
    is_posed = np.isfinite(found[:, 0, 0])
    firsts = np.flatnonzero(np.convolve(is_posed, np.ones(span + 1), "valid") > span)
    true, ours = (np.linalg.inv(poses[firsts]) @ poses[firsts + span] for poses in (truth, found))
    return np.linalg.inv(true) @ ours


def row(name: str, truth: Poses, found: Poses, times: list[float]) -> str:
    drift = np.median(np.linalg.norm(errors(truth, found, SPAN)[:, :3, 3], axis=1))
    steps = errors(truth, found, 1)
    is_wrong = np.linalg.norm(steps[:, :3, 3], axis=1) > WRONG_STEP_M
    is_wrong |= Rotation.from_matrix(steps[:, :3, :3]).magnitude() > WRONG_STEP_RAD
    posed = np.isfinite(found[:, 0, 0]).mean()
    return (
        f"| {name} | {posed:.0%} | {100 * drift:.1f} | {is_wrong.sum()} | {np.median(times):.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "sequence",
        type=Path,
        help="a folder with velodyne/*.bin and truth.txt, and no poses.txt or times.txt",
    )
    add("--program", default="sparseg")
    add("--threads", type=int, default=2)
    add("--voxel-size", type=float, default=1.0, help="KISS-ICP's voxel size, in metres")
    arguments = parser.parse_args()
    scans = sorted(arguments.sequence.glob("velodyne/*.bin"))
    truth = np.tile(np.eye(4), (len(scans), 1, 1))
    truth[:, :3] = np.loadtxt(arguments.sequence / "truth.txt").reshape(-1, 3, 4)
    print("| | Scans with a pose | Error over ten scans, cm | Wrong steps | ms |")
    print("|---|---|---|---|---|")
    print(row("KISS-ICP", truth, *by_kiss_icp(scans, arguments.voxel_size, arguments.threads)))
    print(row("sparseg", truth, *by_sparseg(scans, arguments.program, arguments.threads)))


if __name__ == "__main__":
    main()
