"""Packs what is needed to train the built-in models on a machine with no network.

On that machine, run `python3 PACK --help`. It needs PyTorch, NumPy and SciPy.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from sparseg.training.offline.pack import MIB, write_pack

# The packages that training needs besides PyTorch, NumPy and SciPy. The packed meshes need no other
# reader.
PACKAGES = ["embreex", "pyyaml", "safetensors", "tqdm", "trimesh"]
PLATFORMS = ["manylinux_2_28_x86_64", "manylinux2014_x86_64"]
MODELS = ["open", "semantickitti"]


def download_wheels(python_version: str, folder: Path) -> list[Path]:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
    command += ["--only-binary=:all:", f"--python-version={python_version}"]
    command += [f"--platform={platform}" for platform in PLATFORMS]
    if subprocess.run([*map(str, command), *PACKAGES]).returncode != 0:
        raise ValueError(f"pip found no wheels for Python {python_version}; see its output above")
    return sorted(folder.glob("*.whl"))


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("data", type=Path, help="the folder with the data sets that the built-in mixes name")
    add("--meshes", type=Path, required=True, metavar="FOLDER", help="meshes for the simulator")
    add("-o", "--output", type=Path, required=True, help="the .zip file to write")
    add(
        "--python",
        default="3.12",
        metavar="VERSION",
        help="the Python version on the other machine (default: 3.12)",
    )
    add("--mib", type=float, default=48, help="the file's maximum size in MiB (default: 48)")
    arguments = parser.parse_args(words)
    mixes = [Path(__file__).parents[1] / "mixes" / f"{model}.yaml" for model in MODELS]
    with tempfile.TemporaryDirectory() as folder:
        wheels = download_wheels(arguments.python, Path(folder))
        max_bytes = int(arguments.mib * MIB)
        sources = arguments.data, arguments.meshes, wheels
        print(write_pack(arguments.output, max_bytes, mixes, *sources, arguments.python))
