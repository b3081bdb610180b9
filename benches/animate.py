"""Draws one drive of drives.py as the README's animation."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

from drives import PERIOD, Drive

SHRINK, COLORS, EVERY = 2, 32, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, help="the drive's random seed")
    parser.add_argument("output", type=Path, help="the .gif file to write")
    parser.add_argument("--program", default="sparseg")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        drive, pictures = Path(folder, "drive"), Path(folder, "pictures.png")
        Drive(arguments.seed).write(drive)
        command = [arguments.program, "segment", drive, "-o", pictures, "--outputs=objects,grid"]
        subprocess.run(command, check=True)
        frames = [
            Image.open(path).convert("RGB") for path in sorted(pictures.glob("*.png"))[::EVERY]
        ]
    width, height = frames[0].size
    near = (frame.crop((0, 0, width, 3 * height // 4)).reduce(SHRINK) for frame in frames)
    first, *rest = (frame.quantize(COLORS, Image.Quantize.FASTOCTREE) for frame in near)
    first.save(arguments.output, append_images=rest, duration=1e3 * PERIOD * EVERY, loop=0)


if __name__ == "__main__":
    main()
