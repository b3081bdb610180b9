"""Ray-casts a random place into a KITTI .bin scan, level and with the sensor at the origin."""

import argparse
from pathlib import Path

from training.simulator.places import PLACES, kitti_sensor, simulate


def main() -> None:
    parser = argparse.ArgumentParser("python -m training.simulator", description=__doc__)
    add = parser.add_argument
    add("scan", type=Path, help="the .bin file to write")
    add("--labels", type=Path, help="a .label file to write the truth to")
    add("--seed", type=int, default=0)
    add("--place", choices=PLACES, default="street")
    add("--random-sensor", action="store_true", help="in place of 64 beams at 1.73 m")
    arguments = parser.parse_args()
    sensor = None if arguments.random_sensor else kitti_sensor()
    scan = simulate(arguments.seed, arguments.place, sensor)
    scan.points.tofile(arguments.scan)
    if arguments.labels:
        scan.labels().tofile(arguments.labels)
    print(f"{len(scan.points)} points, from {scan.sensor_height:.2f} m above the ground")


if __name__ == "__main__":
    main()
