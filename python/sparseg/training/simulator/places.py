"""The kinds of place, and the function that simulates a scan of one."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from sparseg.training.simulator import lots, offices, streets, wilds
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.ground import Ground
from sparseg.training.simulator.props import NO_PROPS, Props
from sparseg.training.simulator.scene import Scene, SimulatedScan
from sparseg.training.simulator.sensors import (
    Sensor,
    indoor_sensor,
    random_sensor,
    spinning,
    two_blocks,
)


class Place(NamedTuple):
    ground: Callable[[Dice], Ground]
    fill: Callable[[Scene], None]
    share: float  # The place's relative share of all simulated scans.
    # The share of its scans that are from a vehicle's roof, not a small robot.
    vehicle_share: float
    is_indoors: bool = False
    is_cramped: bool = False


PLACES = {
    "street": Place(streets.street_ground, streets.fill_street, 0.46, 0.8),
    "field": Place(streets.field_ground, streets.fill_field, 0.04, 0.8),
    "off-road": Place(wilds.wild_ground, wilds.fill_wilds, 0.07, 0.4),
    "park": Place(streets.park_ground, streets.fill_park, 0.05, 0.2),
    "car-park": Place(lots.car_park_ground, lots.fill_car_park, 0.04, 0.6),
    "yard": Place(lots.lot_ground, lots.fill_yard, 0.05, 0.5),
    "warehouse": Place(lots.floor, lots.fill_warehouse, 0.05, 0.15, is_indoors=True),
    "room": Place(lots.floor, lots.fill_room, 0.05, 0.0, is_indoors=True),
    "office": Place(lots.floor, offices.fill_office, 0.2, 0.0, is_indoors=True, is_cramped=True),
    "corridor": Place(
        lots.floor, offices.fill_corridor, 0.06, 0.0, is_indoors=True, is_cramped=True
    ),
}


def kitti_sensor(columns: int = 1900) -> Sensor:
    """Returns a lidar like KITTI's: 64 beams, 1.73 m above the road."""
    return Sensor(spinning(two_blocks(), columns, Dice(0).for_arrays()), height=1.73)


def random_place(dice: Dice, names: Collection[str] = PLACES) -> str:
    return dice.choices(list(names), [PLACES[name].share for name in names])[0]


def simulate(
    seed: int,
    place: str | None = None,
    sensor: Sensor | None = None,
    view: float = math.tau,
    props: Props = NO_PROPS,
    sweeps: int = 1,
) -> SimulatedScan:
    """Simulates a scan that covers `view` radians around the x axis.

    If `place` or `sensor` is None, it is drawn at random from the seed. Several `sweeps` are
    stacked into one cloud, as if the sensor were moving.
    """
    dice = Dice(seed)
    kind = PLACES[place or random_place(dice)]
    if sensor is None and kind.is_cramped:
        sensor = indoor_sensor(dice)
    sensor = sensor or random_sensor(dice, dice.chance(kind.vehicle_share))
    ground = kind.ground(dice)
    sign = dice.sign()
    side = ground.side(sign)
    if side.sidewalk and sensor.height < 1.5 and dice.chance(0.6):
        across = side.kerb + side.verge + side.sidewalk * dice.uniform(0.2, 0.8)
    else:
        inner = ground.island_half_width + 1 if ground.island_half_width else 0.0
        across = dice.uniform(inner, max(min(side.lane, 9) - 1.3, inner))
    heading = dice.gauss(0, 0.05) if view >= math.tau else dice.angle()
    scene = Scene(dice, ground, sensor, (0, sign * across), heading, view, props)
    kind.fill(scene)
    if sweeps == 1:
        return scene.scan()
    if kind.is_indoors:
        fastest = 0.05
    elif sensor.height > 1.5:
        fastest = 1.2
    else:
        fastest = 0.2
    return scene.stacked_scan(sweeps, metres_per_sweep=dice.uniform(0, fastest))
