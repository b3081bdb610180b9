"""Compares the time to label a scan from Python with `sparseg bench`. The two run alternately."""

import argparse
import json
import subprocess
import sys
import time
from statistics import median

import numpy as np

import sparseg

TURNS, RUNS = 15, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", help="a KITTI .bin file")
    scan = parser.parse_args().scan
    points, segmenter = np.fromfile(scan, np.float32).reshape(-1, 4), sparseg.Segmenter()
    command = [sys.executable, "-m", "sparseg", "bench", scan, "--json", "--runs", str(RUNS)]

    def milliseconds() -> float:
        began = time.perf_counter()
        segmenter.segment(points)
        return 1e3 * (time.perf_counter() - began)

    ratios = []
    for _ in range(TURNS):
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        ratios.append(median(milliseconds() for _ in range(RUNS)) / report["total_ms"]["p50"])
    print(f"Python takes {median(ratios):.3f} times as long (the median of {TURNS} rounds)")


if __name__ == "__main__":
    main()
