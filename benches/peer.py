"""Runs sparseg and spconv alternately, on the same scans with the same MinkUNet18.

sparseg is timed from points to labels, both in host memory. spconv gets voxels that are already on
its device, and only its kernel maps and layers are timed.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray

from minkunet import MinkUNet, quantize
from minkunet_file import SENSOR_HEIGHT

# A network of random weights has many more near-ties than a trained one.
MIN_AGREEMENT = {"fp32": 0.999, "bf16": 0.9, "int8": 0.9, "fp16": 0.9}
RUNS_A_TURN = {"cpu": 2, "cuda": 30}
DENSE_SIDE = {"cpu": 1024, "cuda": 8192}


def seconds(work: Callable[[], object], device: str) -> float:
    """Returns the median time of `work` in one turn, after one run to warm up."""
    times = []
    for _ in range(1 + RUNS_A_TURN[device]):
        began = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return median(times[1:])


def dense_rate(device: str, precision: str) -> float:
    """Returns the multiply-adds per second of a large matrix product. For int8, it uses fp32."""
    kind = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)
    matrix = torch.randn(DENSE_SIDE[device], DENSE_SIDE[device], dtype=kind, device=device)
    return len(matrix) ** 3 / min(seconds(lambda: matrix @ matrix, device) for _ in range(3))


@dataclass
class Turn:
    seconds: float
    megabytes: float
    labels: NDArray[np.int64]
    multiply_adds: int = 0


@torch.no_grad()
def spconv_turn(scan: Path, width: float, device: str, model: Path) -> Turn:
    """Times spconv and writes `model`. It needs its own process, to measure its peak memory."""
    # With more threads, a race in spconv's CPU scatter gives wrong labels.
    torch.set_num_threads(1)
    points = torch.from_numpy(np.fromfile(scan, np.float32).reshape(-1, 4))
    cells, features, voxel_of_point = quantize(points)
    extent = ((cells[:, 1:].amax(0) // 16 + 1) * 16).tolist()
    network = MinkUNet(width).eval()
    network(cells, features, extent)
    network.write(model)
    if device == "cuda":
        network.to_gpu()
        cells, features = cells.cuda(), features.cuda().half()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak memory.
    taken = seconds(lambda: network(cells, features, extent), device)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    labels = network(cells, features, extent).cpu()[voxel_of_point].numpy()
    return Turn(taken, int(peak[0]) * 1024 / 1e6, labels, network.multiply_adds())


@dataclass(frozen=True)
class Sparseg:
    program: str
    device: str
    precision: str
    threads: int

    def run(self, *words: object) -> subprocess.CompletedProcess[str]:
        parameters = {"device": self.device, "precision": self.precision, "threads": self.threads}
        parameters |= {"sensor.height": SENSOR_HEIGHT, "sensor.intensity_max": 1, "range.min": 0}
        command = [self.program, *map(str, words), *(f"-p{k}:={v}" for k, v in parameters.items())]
        # The MALLOC_ variables are set only for spconv. sparseg runs with the defaults.
        plain = {
            name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")
        }
        return subprocess.run(command, capture_output=True, text=True, env=plain)

    def turn(self, scan: Path, model: Path) -> Turn | None:
        """Times sparseg on one scan. Returns None if the machine does not support the precision."""
        labels, choice = model.with_suffix(".label"), f"-pmodel:={model}"
        labelled = self.run("segment", scan, "-o", labels, choice)
        if self.precision == "bf16" and "bf16 needs" in labelled.stderr:
            return None
        timed = self.run(
            "bench", scan, "--json", "--runs", 2 * RUNS_A_TURN[self.device] + 1, choice
        )
        if labelled.returncode or timed.returncode:
            sys.exit(labelled.stderr + timed.stderr)
        report = json.loads(timed.stdout)
        found = np.fromfile(labels, np.uint32).astype(np.int64)
        return Turn(report["total_ms"]["p50"] / 1e3, report["peak_memory_mb"], found)


@dataclass
class Row:
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, result: Turn, peer: Turn, dense: float, threads: int) -> None:
        for name, value in {
            "ms": 1e3 * result.seconds,
            "times spconv": peer.seconds / result.seconds,
            "% of dense": 100 * peer.multiply_adds / result.seconds / dense / threads,
            "peak MB": result.megabytes,
            "% agree": 100 * float((result.labels == peer.labels).mean()),
        }.items():
            self.samples[name].append(value)


def compare(
    width: float, arguments: argparse.Namespace, model: Path
) -> dict[tuple[str, str, int], Row]:
    device, rows = arguments.device, defaultdict[tuple[str, str, int], Row](Row)
    peer_precision = "fp16" if device == "cuda" else "fp32"
    kinds = (
        [("fp16", 1)]
        if device == "cuda"
        else [(p, t) for p in ("fp32", "bf16", "int8") for t in (1, 2)]
    )
    for scan in arguments.scans * arguments.turns:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peer = pool.submit(spconv_turn, scan, width, device, model).result()
        rows["spconv", peer_precision, 1].add(peer, peer, dense_rate(device, peer_precision), 1)
        for precision, threads in kinds:
            if result := Sparseg(arguments.program, device, precision, threads).turn(scan, model):
                rows["sparseg", precision, threads].add(
                    result, peer, dense_rate(device, precision), threads
                )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path, help="KITTI .bin files")
    parser.add_argument("--program", default="sparseg")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--widths", type=float, nargs="+", default=[0.25, 0.5, 1.0])
    parser.add_argument("--turns", type=int, default=3, help="the number of turns for each scan")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    digits = {"ms": 1, "times spconv": 2, "% of dense": 0, "peak MB": 0, "% agree": 2}
    print(f"| Width | Engine | Precision | Threads | {' | '.join(digits)} |\n{'|---' * 9}|")
    disagree = []
    with tempfile.TemporaryDirectory() as folder:
        for width in arguments.widths:
            rows = compare(width, arguments, Path(folder) / "model.safetensors")
            for (engine, precision, threads), row in rows.items():
                cells = [
                    f"{median(row.samples[name]):.{places}f}" for name, places in digits.items()
                ]
                print(
                    f"| {width} | {engine} | {precision} | {threads} | {' | '.join(cells)} |",
                    flush=True,
                )
                if min(row.samples["% agree"]) < 100 * MIN_AGREEMENT[precision]:
                    disagree.append(f"{precision} at width {width}")
    if disagree:
        sys.exit(f"error: sparseg's labels differ from spconv's in {', '.join(disagree)}")


if __name__ == "__main__":
    main()
