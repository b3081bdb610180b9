"""Places on a paved area or a floor: car parks, yards, warehouses and rooms."""

import math
from functools import partial

import numpy as np

from sparseg.training.simulator import clutter, ids, plants, structures, thin, vehicles
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.ground import Floor, Ground, Side
from sparseg.training.simulator.scene import Scene, Spot
from sparseg.training.simulator.solids import Maker, Material, Thing
from sparseg.training.simulator.streets import Roadside, add_people, add_vehicle, lay_land

GOODS: list[Maker] = [
    *(clutter.pallet, clutter.low_box) * 3,
    *(clutter.bin_or_cabinet, clutter.cone, clutter.barrier, structures.bollard),
    *(thin.chain, thin.handrail),
]
FURNITURE: list[Maker] = [
    *(clutter.seat,) * 5,
    *(clutter.table, clutter.bin_or_cabinet, clutter.low_box) * 2,
    *(clutter.box_on_post, clutter.oddment, plants.shrub),
]


def lot_ground(dice: Dice) -> Ground:
    left, right = [
        Side(
            dice.uniform(7, 22), sidewalk=dice.choice([0, 2]), kerb_height=dice.uniform(0.05, 0.15)
        )
        for _ in range(2)
    ]
    return lay_land(dice, Ground(left, right), hills=0.3)


def car_park_ground(dice: Dice) -> Ground:
    ground = lot_ground(dice)
    for side in (ground.left, ground.right):
        side.lane, side.parking = dice.uniform(2.8, 3.8), dice.choice([5, 10, 21])
    return ground


def floor(dice: Dice) -> Ground:
    reach_share = dice.log_uniform(0.03, 0.3) if dice.chance(0.25) else 1
    return Floor(unevenness=dice.uniform(0, 0.004), reach_share=reach_share)


def _surround(scene: Scene) -> None:
    for sign in (1, -1):
        roadside = Roadside(scene, sign)
        if scene.dice.chance(0.7):
            roadside.add_buildings(scene.dice.log_uniform(0.1, 10))
        roadside.add_boundaries(roadside.side.back, scene.dice.uniform(0, 0.7))
        roadside.scatter(structures.street_light, 4, -5, 1, 0.2)
        roadside.add_greenery(scene.dice.uniform(0, 1))


def _spot_on_lot(scene: Scene) -> Spot:
    ground = scene.ground
    return scene.dice.gauss(0, 14), scene.dice.uniform(-ground.right.kerb, ground.left.kerb)


def fill_car_park(scene: Scene) -> None:
    dice, occupancy = scene.dice, scene.dice.uniform(0.15, 0.9)
    for sign in (1, -1):
        side = scene.ground.side(sign)
        for row in (row for row in (2.5, 7.5, 18.5) if row < side.parking):
            for x in np.arange(-40, 40, dice.uniform(2.6, 2.9)):
                if dice.chance(occupancy):
                    spot = x, sign * (side.lane + row) + dice.gauss(0, 0.25)
                    add_vehicle(scene, spot, dice.sign() * math.pi / 2 + dice.gauss(0, 0.04), 0.02)
    for _ in dice.times(12):
        add_people(scene, _spot_on_lot(scene))
    for _ in dice.times(6):
        scene.put(dice.choice([*GOODS, vehicles.parked_two_wheeler]), _spot_on_lot(scene), 0.6)
    _surround(scene)


def fill_yard(scene: Scene) -> None:
    dice = scene.dice
    for _ in dice.times(5):
        add_vehicle(scene, _spot_on_lot(scene), dice.angle(), 0.5)
    for _ in dice.times(5):
        large = dice.choice([clutter.container] * 3 + [structures.ramp, structures.shelter])
        scene.put(large, _spot_on_lot(scene), 4)
    for _ in dice.times(10):
        add_people(scene, _spot_on_lot(scene))
    for _ in dice.times(35):
        scene.put(dice.choice(GOODS), _spot_on_lot(scene), 0.7)
    _surround(scene)


class Hall:
    """Four walls and a ceiling around the sensor."""

    def __init__(
        self, scene: Scene, nearest: float, farthest: float, height: float, elongation: float = 1.5
    ) -> None:
        self.scene, self.dice, self.height = scene, scene.dice, height
        reaches = [scene.dice.log_uniform(nearest, farthest) for _ in range(4)]
        self.xs = scene.spot[0] - elongation * reaches[0], scene.spot[0] + elongation * reaches[1]
        self.ys = scene.spot[1] - reaches[2], scene.spot[1] + reaches[3]
        length, width = self.xs[1] - self.xs[0], self.ys[1] - self.ys[0]
        self.area, self.perimeter = length * width, 2 * (length + width)
        middle = sum(self.xs) / 2, sum(self.ys) / 2
        for y in self.ys:
            self.add_wall((middle[0], y), length / 2, 0)
        for x in self.xs:
            self.add_wall((x, middle[1]), width / 2, math.pi / 2)
        ceiling, plaster = Thing(), Material(ids.BUILDING)
        ceiling.box((0, 0, height + 0.1), (length / 2 + 5, width / 2 + 5, 0.1), plaster)
        for _ in self.dice.times(2):
            beam = (self.dice.uniform(-length, length) / 2, 0, height)
            ceiling.box(beam, (0.15, width / 2, self.dice.uniform(0.1, 0.4)), plaster)
        scene.build(lambda _: ceiling, middle, 0, math.inf)

    def spot(self) -> Spot:
        return self.dice.uniform(*self.xs), self.dice.uniform(*self.ys)

    def add_wall(self, spot: Spot, half_length: float, yaw: float) -> None:
        make = partial(structures.wall, half_length=half_length, height=self.height)
        self.scene.build(make, spot, yaw, half_length)

    def add_partitions(self, count: float) -> None:
        for _ in self.dice.times(count):
            spot, length = self.spot(), self.dice.uniform(0.8, 3)
            if math.dist(spot, self.scene.spot) > length + 0.5:
                self.add_wall(spot, length, self.dice.choice([0, math.pi / 2]))

    def furnish(self, makers: list[Maker], per_square_metre: float, crowd: float) -> None:
        for _ in self.dice.times(min(self.area / 60, 8)):
            self.scene.put(partial(structures.pillar, height=self.height), self.spot(), 0.5, 0)
        if self.area > 80 and self.dice.chance(0.3):
            self.scene.put(self.dice.choice([structures.stairs, structures.ramp]), self.spot(), 3)
        for _ in self.dice.times(min(crowd, self.area / 5)):
            add_people(self.scene, self.spot())
        for _ in self.dice.times(min(self.area * per_square_metre, 90)):
            self.scene.put(self.dice.choice(makers), self.spot(), 0.5)


def fill_warehouse(scene: Scene) -> None:
    dice = scene.dice
    hall = Hall(scene, 5, 22, dice.uniform(4, 10))
    height = dice.uniform(2, hall.height - 0.5)
    for y in np.arange(hall.ys[0] + 1, hall.ys[1], dice.uniform(3, 6)):
        if abs(y - scene.spot[1]) > 1 and dice.chance(0.7):
            length = dice.uniform(2, 9)
            make = partial(clutter.rack, half_length=length, height=height)
            scene.build(make, (hall.spot()[0], y), 0, length)
    for _ in dice.times(1.5):
        scene.put(dice.choice([thin.forklift, thin.mesh_fence]), hall.spot(), 1.5)
    hall.furnish(GOODS, per_square_metre=0.06, crowd=12)


def fill_room(scene: Scene) -> None:
    dice = scene.dice
    hall = Hall(scene, 1, 11, dice.uniform(2.3, 4.5))
    hall.add_partitions(hall.area / 100)
    for _ in dice.times(1.5):
        shelves = partial(clutter.rack, half_length=dice.uniform(0.5, 2), height=2.0)
        scene.build(shelves, (hall.spot()[0], dice.choice(hall.ys)), 0, 2)
    hall.furnish(FURNITURE, per_square_metre=0.18, crowd=dice.choice([4, 8, 20]))
