"""Trains a built-in model from this pack for some minutes. Run it again to continue.

Options that are not listed here, such as --steps and --rate, are passed to `sparseg train`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

# A step is about 3,000 small kernel launches, so a GPU needs many sectors to stay busy.
GPU_SECTORS, CPU_SECTORS = 32, 6
STEPS, RATE = 10_000, 0.003


def unpack(pack: Path, folder: Path) -> None:
    with zipfile.ZipFile(pack) as archive:
        wanted = archive.read("python-version.txt").decode()
        ours = f"{sys.version_info.major}.{sys.version_info.minor}"
        if wanted != ours:
            sys.exit(f"error: the pack is for Python {wanted}; pack it again with --python {ours}")
        archive.extractall(folder)
    # These modules are in the pack, so they cannot be imported before it is unpacked.
    sys.path[:0] = [str(folder), str(folder / "packages")]
    import trimesh

    from sparseg.training.offline.compact import restore_mesh, restore_scan

    for path in list(folder.glob("scans/**/*.scan")):
        scan, labels = path.parent / "velodyne", path.parent / "labels"
        restore_scan(path.read_bytes(), scan / f"{path.stem}.bin", labels / f"{path.stem}.label")
    for path in list(folder.glob("meshes/*/*.mesh")):
        mesh = trimesh.Trimesh(*restore_mesh(path.read_bytes()), process=False)
        mesh.export(path.with_suffix(".ply"))


def machine_options() -> list[str]:
    import torch

    from sparseg.training.train import ECHO_STEPS

    if not torch.cuda.is_available():
        return ["--threads=1", f"--sectors={CPU_SECTORS}"]
    # A scene is reused after ECHO_STEPS steps. It is still cached only if the same worker gets it,
    # so the number of workers must divide ECHO_STEPS.
    cores = len(os.sched_getaffinity(0))
    workers = max(count for count in range(1, cores + 1) if ECHO_STEPS % count == 0)
    return [f"--workers={workers}", f"--sectors={GPU_SECTORS}"]


def main() -> None:
    began, pack = time.monotonic(), Path(sys.argv[0])
    parser = argparse.ArgumentParser(f"python3 {pack}", description=__doc__, allow_abbrev=False)
    parser.add_argument("model", choices=["open", "semantickitti"], help="the model to train")
    parser.add_argument(
        "--minutes", type=float, required=True, help="pause after this many minutes"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="where to write the checkpoint and the model",
    )
    arguments, passed_on = parser.parse_known_args()
    model = arguments.model
    output = arguments.output / f"{model}.safetensors"
    with tempfile.TemporaryDirectory() as unpacked:
        folder = Path(unpacked)
        unpack(pack, folder)
        options = [
            *machine_options(),
            f"--mix={folder}/mixes/{model}.yaml",
            f"--classes={folder}/sparseg/training/{model}.yaml",
            f"--init={folder}/weights/{model}.safetensors",
            f"--meshes={folder}/meshes",
            f"--steps={STEPS}",
            f"--rate={RATE}",
            f"--output={output}",
            f"--minutes={arguments.minutes - (time.monotonic() - began) / 60}",
        ]
        if output.with_suffix(".checkpoint").exists():
            options.append("--resume")
        # OMP_NUM_THREADS limits each worker to one core.
        variables = {"PYTHONPATH": f"{folder}:{folder}/packages", "OMP_NUM_THREADS": "1"}
        # A checkout in the current folder must not take the place of the packed code.
        variables["PYTHONSAFEPATH"] = "1"
        command = [sys.executable, "-m", "sparseg", "train", f"{folder}/scans"]
        status = subprocess.call([*command, *options, *passed_on], env=os.environ | variables)
    sys.exit(status)


if __name__ == "__main__":
    main()
