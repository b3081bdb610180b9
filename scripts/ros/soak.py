"""Sends the node scans of varying size, one by one, and fails if its memory keeps growing."""

import argparse
import sys
from pathlib import Path

import numpy as np
import rclpy

from client import XYZI, Client, to_message, values
from sparseg.training.simulator.places import kitti_sensor, simulate

PARTS = 10
# The run is split into PARTS parts. Buffers grow until the largest scans have been seen, which
# takes one or two parts.
SETTLED_AFTER = 2
MAX_GROWTH = 1.1
FEWEST_SCANS_TO_JUDGE = 2000


def resident_megabytes(process: int) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith("VmRSS"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=10_000)
    parser.add_argument("node", nargs="+", help="the node's command line")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    streets = [simulate(seed, "street", kitti_sensor()) for seed in range(4)]
    scenes = [street.points.view(XYZI).ravel() for street in streets]

    rclpy.init()
    client = Client(arguments.node, "/sparseg", outputs=("labeled", "colored", "filtered"))
    peaks = []
    try:
        client.connect()
        for part in np.array_split(np.arange(arguments.scans), PARTS):
            memory = []
            for index in part:
                scene = scenes[rng.integers(len(scenes))]
                points = scene[rng.random(len(scene)) < rng.random() ** 2]
                if client.label(to_message(points, 1 + index / 10)).width != len(points):
                    sys.exit(f"error: scan {index} came back with a different number of points")
                memory.append(resident_megabytes(client.process.pid))
                for messages in client.heard.values():
                    messages.clear()
            peaks.append(max(memory, default=0.0))
            print(
                f"up to scan {part.max(initial=0) + 1:>6}: at most {peaks[-1]:.0f} MB", flush=True
            )
        processed = values(client.next_diagnostics())["processed"]
    finally:
        client.stop()
    growth = max(peaks[SETTLED_AFTER:]) / max(peaks[:SETTLED_AFTER])
    print(f"{processed} scans; after the first fifth, memory grew by a factor of {growth:.2f}")
    if growth > MAX_GROWTH and arguments.scans >= FEWEST_SCANS_TO_JUDGE:
        sys.exit("error: the node's memory use keeps growing")


if __name__ == "__main__":
    main()
