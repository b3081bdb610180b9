"""Publishes a scan to the node, and checks its answers against the command line's."""

import sys
import time
from pathlib import Path

import numpy as np
import rclpy
from numpy.typing import NDArray

from client import Client, to_array, to_message

SCANS = 20
PERIOD_SECONDS = 0.2
LEVELS = ["OK", "WARN", "ERROR", "STALE"]


def read_binary_pcd(path: Path) -> NDArray[np.void]:
    """Reads a binary PCD file. It supports only the form that sparseg writes."""
    text, data = path.read_bytes().split(b"\nDATA binary\n", 1)
    header = {key: rest for key, *rest in map(str.split, text.decode().splitlines())}
    columns = zip(*(header[key] for key in ("FIELDS", "TYPE", "SIZE", "COUNT")), strict=True)
    fields = [(name, f"{count}{kind.lower()}{size}") for name, kind, size, count in columns]
    return np.frombuffer(data, [(name, kind.removeprefix("1")) for name, kind in fields])


def main() -> None:
    labelled_pcd, *node_command = sys.argv[1:]
    offline = read_binary_pcd(Path(labelled_pcd))
    scan = offline[
        [name for name in offline.dtype.names or () if name not in ("class_id", "probability")]
    ]
    rclpy.init()
    client = Client(node_command, "/sparseg")
    try:
        client.connect()
        replies = []
        for _ in range(SCANS):
            began = time.monotonic()
            replies.append(to_array(client.label(to_message(scan, time.time()))))
            time.sleep(max(0.0, began + PERIOD_SECONDS - time.monotonic()))
        report = client.next_diagnostics()
    finally:
        client.stop()

    for status in report.status:
        print(f"\n{LEVELS[ord(status.level)]}  {status.name}: {status.message}")
        for pair in status.values:
            if pair.value and not pair.key.endswith("_max_ms"):
                print(f"      {pair.key:<18}{pair.value}")
    # Compare only the first reply, because the node blends later labels with those of earlier
    # scans.
    if not np.array_equal(replies[0]["class_id"], offline["class_id"]):
        sys.exit("error: the node's labels differ from the command line's")
    print(f"\nThe node labelled {SCANS} scans of {len(scan)} points.")
    print("Its labels for the first scan match the command line's.")


if __name__ == "__main__":
    main()
