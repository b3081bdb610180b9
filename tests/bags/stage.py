"""A short drive down a simulated street, past a parked car and a walker, with its poses."""

from functools import cache

import numpy as np

from bagging import PERIOD, START, cloud, records, transforms
from sparseg.training.simulator import people, structures, vehicles
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.lots import lot_ground
from sparseg.training.simulator.places import kitti_sensor
from sparseg.training.simulator.scene import Scene

METRES_A_SCAN = 0.5
CAR, WALKER, WALKER_SPEED = (9.0, 4.0), (8.0, -3.0), 1.4
LEVEL = (0, 0, 0, 1)


@cache
def view(index):
    """The scan, and where the lidar is in the world."""
    ground, spot = lot_ground(Dice(0)), (index * METRES_A_SCAN, 0.0)
    scene = Scene(Dice(index), ground, kitti_sensor(900), spot, 0.0, 7.0)
    walker = (WALKER[0] + WALKER_SPEED * index / 10, WALKER[1])
    scene.build(lambda _: vehicles.car(Dice(1)), CAR, 0.0, 3)
    scene.build(lambda _: people.person(Dice(1)), walker, 0.0, 1)
    for y in (-16, 16):
        scene.build(lambda _: structures.building(Dice(2), 25, 4), (0, y), 0.0, 30)
    return records(scene.scan()), (*spot, float(ground.height_at(*spot)) + 1.73)


def drive(count, change=lambda points: points):
    """Each pose comes 20 ms after its scan."""
    for index in range(count):
        stamp, (points, lidar) = START + index * PERIOD, view(index)
        yield "/points", stamp, cloud(change(points), stamp)
        yield "/tf", stamp + 20_000_000, transforms(("odom", "lidar", lidar, LEVEL), stamp=stamp)


def positions(points):
    return np.stack([points[axis] for axis in "xyz"], 1)
