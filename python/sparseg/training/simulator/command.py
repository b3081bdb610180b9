"""Ray-casts a random place into a KITTI .bin scan, level and with the sensor at the origin."""

import argparse
from pathlib import Path

from sparseg.training.simulator.places import PLACES, kitti_sensor, simulate
from sparseg.training.simulator.props import NO_PROPS, Props


def _props(folder: Path | None) -> Props:
    if not folder:
        return NO_PROPS
    # Without meshes the simulator needs only NumPy.
    from sparseg.training.simulator.meshes import read_props

    return read_props(folder)


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("scan", type=Path, help="the .bin file to write")
    add("--labels", type=Path, help="the .label file to write the ground truth to")
    add("--seed", type=int, default=0, help="the random seed (default: 0)")
    add("--place", choices=PLACES, default="street", help="the kind of place (default: street)")
    add(
        "--random-sensor",
        action="store_true",
        help="use a random lidar and mount (default: 64 beams, 1.73 m above the ground)",
    )
    add("--meshes", type=Path, metavar="FOLDER", help="meshes of furniture, vehicles and people")
    arguments = parser.parse_args(words)
    if arguments.scan.suffix != ".bin" or arguments.scan.name.endswith(".pcd.bin"):
        raise ValueError(f"{arguments.scan}: the scan has KITTI's format, so name it like scan.bin")
    sensor = None if arguments.random_sensor else kitti_sensor()
    scan = simulate(arguments.seed, arguments.place, sensor, props=_props(arguments.meshes))
    scan.points.tofile(arguments.scan)
    if arguments.labels:
        scan.labels().tofile(arguments.labels)
    print(f"{len(scan.points)} points, from {scan.sensor_height:.2f} m above the ground")
