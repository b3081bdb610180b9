"""Fills a folder with meshes for the simulator."""

import argparse
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

from sparseg.training.assets import sweet_home


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("folder", type=Path, help="where to write the meshes, in a subfolder for each kind")
    add(
        "--furniture",
        type=Path,
        nargs="+",
        default=[],
        metavar="SH3F",
        help="furniture libraries of Sweet Home 3D to convert",
    )
    add(
        "--bodies",
        type=int,
        default=0,
        metavar="COUNT",
        help="the number of posed people to generate",
    )
    arguments = parser.parse_args(words)
    if arguments.bodies and not find_spec("anny"):
        requirements = Path(__file__).with_name("requirements.txt")
        raise ValueError(f"--bodies needs the package anny; run `pip install -r {requirements}`")
    for library in arguments.furniture:
        try:
            print(f"{library.name}: {sweet_home.convert(library, arguments.folder)} meshes")
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            sys.exit(f"error: {library} is not a furniture library of Sweet Home 3D: {error}")
    if arguments.bodies:
        # Only this option needs the body model.
        from sparseg.training.assets import bodies

        bodies.generate(arguments.bodies, arguments.folder)
