"""Cluttered rooms and corridors, where walls and furniture are close to the lidar."""

import math
from functools import partial

from sparseg.training.simulator import clutter, plants, structures
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.lots import Hall
from sparseg.training.simulator.scene import Scene, Spot
from sparseg.training.simulator.solids import Maker, Thing
from sparseg.training.simulator.streets import add_people

ALONG_WALLS: list[Maker] = [
    *(clutter.furniture,) * 6,
    *(clutter.seat, clutter.shelves) * 2,
    *(clutter.bin_or_cabinet, clutter.pile, clutter.stand, plants.pot_plant, clutter.pallet),
]
ON_THE_FLOOR: list[Maker] = [
    *(clutter.seat, clutter.furniture, clutter.office_chair) * 3,
    *(clutter.stand, clutter.pile, clutter.jumble, clutter.sitter) * 2,
    *(clutter.oddment, clutter.bin_or_cabinet, clutter.knick_knack, clutter.low_box),
    *(plants.pot_plant, clutter.screen),
]
HEAPED: list[Maker] = [clutter.pile, clutter.stand, clutter.drapery, clutter.oddment]
ON_DESKS: list[Maker] = [clutter.monitor, clutter.knick_knack, clutter.jumble]
DESK_HEIGHT = 0.75


def _ahead(spot: Spot, yaw: float, forwards: float, sideways: float = 0) -> Spot:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return spot[0] + forwards * cos - sideways * sin, spot[1] + forwards * sin + sideways * cos


def _add_desk(scene: Scene, spot: Spot, yaw: float) -> None:
    """Adds a desk with objects on it and a chair. `yaw` points from the desk to the chair."""
    dice = scene.dice
    if not scene.put(clutter.table, spot, 0.55, yaw + dice.choice([0, math.pi / 2])):
        return
    for _ in dice.times(3):
        place = _ahead(spot, yaw, dice.uniform(-0.3, 0.1), dice.uniform(-0.6, 0.6))
        if math.dist(place, scene.spot) > 0.6:
            lift = DESK_HEIGHT * dice.chance(0.85)
            scene.build(dice.choice(ON_DESKS), place, yaw + dice.gauss(0, 0.4), 0.5, lift)
    if dice.chance(0.8):
        chair = _ahead(spot, yaw, dice.uniform(0.7, 1.2), dice.gauss(0, 0.2))
        make = dice.choice([clutter.seat, clutter.office_chair, clutter.sitter])
        scene.put(make, chair, 0.25, yaw + math.pi + dice.gauss(0, 0.6))


def _spot_at_wall(hall: Hall, gap: float) -> tuple[Spot, float]:
    """Returns a spot `gap` metres from a wall, and the heading that faces into the room."""
    (x, y), (west, east), (south, north) = hall.spot(), hall.xs, hall.ys
    places = [
        ((x, south + gap), math.pi / 2),
        ((x, north - gap), -math.pi / 2),
        ((west + gap, y), 0.0),
        ((east - gap, y), math.pi),
    ]
    return hall.dice.choices(places, [east - west] * 2 + [north - south] * 2)[0]


def _line_walls(hall: Hall, per_metre: float) -> None:
    scene, dice = hall.scene, hall.dice
    count = min(per_metre * hall.perimeter, 30)
    for _ in dice.times(count):
        spot, yaw = _spot_at_wall(hall, dice.uniform(0.25, 0.55))
        if dice.chance(0.25):
            _add_desk(scene, spot, yaw)
        elif dice.chance(0.2):
            _add_heap(scene, spot)
        else:
            scene.put(dice.choice(ALONG_WALLS), spot, 0.35, yaw + dice.gauss(0, 0.1))
    for _ in dice.times(count / 3):
        spot, yaw = _spot_at_wall(hall, dice.uniform(0.1, 0.25))
        make = dice.choice([clutter.drapery, clutter.drapery, clutter.jumble])
        scene.build(make, spot, yaw, 1, dice.uniform(0.5, 1.7))
    for _ in dice.times(count / 5):
        spot, yaw = _spot_at_wall(hall, 0.05)
        if math.dist(spot, scene.spot) > 1.2:
            makers: list[Maker] = [structures.door, partial(structures.pillar, height=hall.height)]
            scene.build(dice.choice(makers), spot, yaw, 1)


def _add_heap(scene: Scene, spot: Spot) -> None:
    """Adds objects that are pushed together and stacked, as in a lab or a storeroom."""
    dice = scene.dice
    if not scene.put(dice.choice(ON_THE_FLOOR), spot, 0.7):
        return
    for _ in dice.times(4):
        place = _ahead(spot, dice.angle(), dice.uniform(0, 0.6))
        if dice.chance(0.4):
            scene.build(dice.choice(HEAPED), place, dice.angle(), 0.5)
        else:
            make = dice.choice([clutter.knick_knack, clutter.jumble])
            scene.build(make, place, dice.angle(), 0.5, dice.uniform(0, 1.2))


def _add_carrier(scene: Scene) -> None:
    """Adds a desk under the lidar, and people so near that the lidar sees only their torsos."""
    dice, height = scene.dice, scene.sensor.height
    if height > 0.5 and dice.chance(0.4):
        make = partial(_desk_top, height=height - dice.uniform(0.05, 0.3))
        scene.build(make, scene.spot, dice.angle(), math.inf)
    for _ in dice.times(2.5):
        add_people(scene, _ahead(scene.spot, dice.angle(), dice.log_uniform(0.75, 3)))


def _desk_top(dice: Dice, height: float) -> Thing:
    thing, length, width = Thing(), dice.uniform(0.2, 0.9), dice.uniform(0.2, 0.5)
    centre = (dice.uniform(-length, length), dice.uniform(-width, width), height - 0.02)
    thing.box(centre, (length, width, 0.02), clutter.worn(dice))
    return thing


def fill_office(scene: Scene) -> None:
    dice = scene.dice
    hall = Hall(scene, 1, 9, dice.uniform(2.3, 3.8))
    _add_carrier(scene)
    hall.add_partitions(hall.area / 70)
    for _ in dice.times(min(hall.area / 25, dice.choice([1, 2, 5]))):
        add_people(scene, hall.spot())
    _line_walls(hall, dice.uniform(0.3, 0.9))
    yaw = dice.choice([0, math.pi / 2])
    for _ in dice.times(min(hall.area * dice.uniform(0, 0.15), 14)):
        _add_desk(scene, hall.spot(), yaw + dice.choice([0, math.pi]))
    for _ in dice.times(min(hall.area / 30, 4)):
        _add_heap(scene, hall.spot())
        scene.build(clutter.drapery, hall.spot(), yaw, 1, hall.height - dice.uniform(0.3, 0.8))
    hall.furnish(ON_THE_FLOOR, per_square_metre=dice.uniform(0.04, 0.25), crowd=0)


def fill_corridor(scene: Scene) -> None:
    dice = scene.dice
    hall = Hall(scene, 0.5, 2.2, dice.uniform(2.3, 3.5), elongation=dice.uniform(4, 14))
    _add_carrier(scene)
    for _ in dice.times(2):
        add_people(scene, hall.spot())
    _line_walls(hall, dice.uniform(0.03, 0.35))
