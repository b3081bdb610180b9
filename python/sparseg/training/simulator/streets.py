"""Places along a road or path: streets, parks and fields."""

import math
from functools import partial

from sparseg.training.simulator import clutter, ids, people, plants, structures, thin, vehicles
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.ground import NOWHERE, Ground, Side
from sparseg.training.simulator.scene import Scene, Spot
from sparseg.training.simulator.solids import Maker

HALF_LENGTH = 65.0
STREET_FURNITURE: list[Maker] = [
    *(clutter.bin_or_cabinet, clutter.box_on_post, clutter.oddment, structures.bollard) * 2,
    *(clutter.seat, clutter.low_box, clutter.cone, clutter.barrier, clutter.table),
    *(vehicles.parked_two_wheeler, plants.shrub) * 2,
]


def lay_land(dice: Dice, ground: Ground, hills: float) -> Ground:
    ground.slope = dice.gauss(0, 0.012), dice.gauss(0, 0.012)
    ground.unevenness, ground.phase = dice.uniform(0, 0.025), dice.uniform(0, 100)
    ground.paving = dice.uniform(0, 0.01)
    ground.hill_height, ground.grass_height = dice.uniform(0, hills), dice.log_uniform(0.006, 0.14)
    return ground


def street_ground(dice: Dice) -> Ground:
    lane = dice.uniform(2.0, 4.2) if dice.chance(0.75) else dice.uniform(4.5, 10)
    kerb_height = dice.log_uniform(0.015, 0.18)

    def side() -> Side:
        sidewalk = dice.log_uniform(1.2, dice.choice([3, 7])) * dice.chance(0.92)
        return Side(
            lane,
            parking=dice.choice([0, 0, 0, 0, 2.1, 2.1, 4.8]),
            verge=dice.log_uniform(0.6, 4) * dice.chance(0.35),
            sidewalk=sidewalk,
            kerb_height=kerb_height,
            bank_slope=dice.gauss(0.01, dice.choice([0.03, 0.05, 0.15])),
            driveway_spacing=dice.uniform(12, 40) if sidewalk and dice.chance(0.6) else NOWHERE,
            driveway_width=dice.log_uniform(2, 14),
            garden_height=dice.log_uniform(0.02, 0.4) * dice.chance(0.4),
        )

    ground = Ground(side(), side(), bend=dice.gauss(0, 0.003), camber=dice.uniform(0.005, 0.03))
    if dice.chance(0.4):
        ground.crossing_x, ground.crossing_half_width = dice.gauss(0, 15), dice.uniform(2.5, 7)
        ground.corner_radius = dice.uniform(1, 8)
    if lane > 5.5 and dice.chance(0.5):
        ground.island_half_width = dice.uniform(0.5, lane - 4)
        ground.island_label = dice.choice([ids.TERRAIN, ids.SIDEWALK])
    if dice.chance(0.1):
        ground.bump_x = dice.gauss(0, 8)
    return lay_land(dice, ground, hills=0.3)


def park_ground(dice: Dice) -> Ground:
    half_width = dice.uniform(0.8, 2.2)
    left, right = [
        Side(half_width, kerb_height=dice.uniform(-0.02, 0.05), bank_slope=dice.gauss(0, 0.05))
        for _ in range(2)
    ]
    ground = Ground(left, right, ids.SIDEWALK, bend=dice.gauss(0, 0.012))
    if dice.chance(0.5):
        ground.crossing_x, ground.crossing_half_width = dice.gauss(0, 10), dice.uniform(0.7, 2)
    return lay_land(dice, ground, hills=0.7)


def field_ground(dice: Dice) -> Ground:
    lane = dice.log_uniform(1.5, 7)

    def side() -> Side:
        has_path = dice.chance(0.25)
        return Side(
            lane,
            verge=dice.uniform(1, 4) * has_path,
            sidewalk=dice.uniform(1.5, 2.8) * has_path,
            kerb_height=dice.uniform(-0.05, 0.05),
            bank_slope=dice.gauss(0.03, dice.choice([0.1, 0.25])),
        )

    return lay_land(dice, Ground(side(), side(), bend=dice.gauss(0, 0.003), camber=0.02), hills=1)


def add_people(scene: Scene, spot: Spot) -> None:
    """Adds one person, or a group of people who face about the same way."""
    dice, yaw = scene.dice, scene.dice.angle()
    scene.put(people.person, spot, 0.3, yaw)
    while dice.chance(0.3):
        bearing, gap = dice.angle(), dice.uniform(0.55, 1.1)
        spot = spot[0] + gap * math.cos(bearing), spot[1] + gap * math.sin(bearing)
        scene.put(people.person, spot, 0.3, yaw + dice.gauss(0, 0.4))


def add_vehicle(scene: Scene, spot: Spot, yaw: float, large_share: float) -> None:
    if scene.dice.chance(large_share):
        scene.put(
            scene.dice.choice([vehicles.lorry, vehicles.coach, vehicles.trailer]), spot, 5, yaw
        )
    else:
        scene.put(vehicles.car, spot, 1.6, yaw)


class Roadside:
    """One side of the road. A position is given by x and the distance outwards from the kerb."""

    def __init__(self, scene: Scene, sign: int) -> None:
        self.scene, self.dice, self.sign = scene, scene.dice, sign
        self.side = scene.ground.side(sign)

    def spot(self, x: float, out: float) -> Spot:
        return x, self.sign * (self.side.kerb + out) + self.scene.ground.bend * x * x

    def heading(self, x: float) -> float:
        return math.atan(2 * self.scene.ground.bend * x)

    def is_clear(self, x: float, half_length: float = 0) -> bool:
        """Whether an object at `x` is clear of the crossing road."""
        ground = self.scene.ground
        return abs(x - ground.crossing_x) > ground.crossing_half_width + 2 + half_length

    def scatter(self, make: Maker, count: float, near: float, far: float, radius: float) -> None:
        for _ in self.dice.times(count):
            x, out = self.dice.gauss(0, 24), near + (far - near) * self.dice.random() ** 2
            if self.is_clear(x):
                self.scene.put(make, self.spot(x, out), radius)

    def add_buildings(self, setback: float) -> None:
        dice, x, gap = self.dice, -HALF_LENGTH, self.dice.choice([0, 4, 12])
        while x < HALF_LENGTH:
            length, depth = dice.uniform(3, 14), dice.uniform(3.5, 7)
            x += length
            if self.is_clear(x, length):
                out = self.side.back + setback * dice.uniform(0.7, 1.4) + depth
                make = partial(structures.building, half_length=length, half_depth=depth)
                self.scene.build(make, self.spot(x, out), self.heading(x), length + depth)
            x += length + dice.uniform(0, gap)

    def add_boundaries(self, out: float, share: float) -> None:
        """Adds fences and hedges along the road, and some between the plots."""
        dice, x = self.dice, -HALF_LENGTH
        while x < HALF_LENGTH:
            length = dice.uniform(1.5, 7)
            x += length
            for kind, behind in ((structures.fence, 0.1), (plants.hedge, dice.uniform(0.5, 1.2))):
                make = partial(kind, half_length=length)
                if self.is_clear(x, length) and dice.chance(share):
                    self.scene.build(make, self.spot(x, out + behind), self.heading(x), length + 1)
                if self.is_clear(x + length) and dice.chance(share / 3):
                    across = self.spot(x + length, out + length + 0.3)
                    self.scene.build(make, across, self.heading(x) + math.pi / 2, length + 1)
            if self.is_clear(x + length) and dice.chance(share / 3):
                post = self.spot(x + length, out + 0.2)
                self.scene.build(structures.gatepost, post, self.heading(x), 1)
            x += length + dice.choice([0, 0, 3])

    def add_railing(self) -> None:
        rail = structures.railing(self.dice, half_length=3)
        for x in range(-60, 60, 6):
            if self.is_clear(x, 3):
                self.scene.build(lambda _: rail, self.spot(x, 0.5), self.heading(x), 4)

    def add_greenery(self, density: float) -> None:
        back = self.side.back
        self.scatter(plants.tree, 14 * density, back + 0.5, back + 35, 0.8)
        self.scatter(plants.conifer, 3 * density, back + 1.5, back + 25, 0.8)
        self.scatter(plants.bush, 20 * density, back + 1, back + 22, 0.5)
        self.scatter(plants.shrub, 3 * density, back + 0.4, back + 6, 0.3)
        self.scatter(plants.sapling, 2 * density, back + 0.4, back + 12, 0.3)
        self.scatter(thin.twigs, density, back + 0.4, back + 12, 0.3)
        for _ in self.dice.times(4 * density):
            x, length = self.dice.gauss(0, 22), self.dice.uniform(1, 7)
            tallest = self.dice.log_uniform(0.3, 5)
            out = back + 1 + 0.2 * tallest + self.dice.log_uniform(0.1, 12)
            if self.is_clear(x, length):
                make = partial(plants.undergrowth, half_length=length, tallest=tallest)
                self.scene.build(make, self.spot(x, out), self.heading(x), length + 2)
        if back > 1.8 and self.dice.chance(0.45):
            out, spacing = max(self.side.verge / 2, 0.6), self.dice.randint(6, 16)
            for x in filter(self.is_clear, range(self.dice.randint(-60, -50), 60, spacing)):
                self.scene.put(plants.tree, self.spot(x, out), 0.4)

    def add_parked_cars(self) -> None:
        dice, is_across = self.dice, self.side.parking > 3
        if not self.side.parking and (self.side.lane < 3.2 or dice.chance(0.5)):
            return
        x, occupancy = -HALF_LENGTH, dice.uniform(0.05, 0.85)
        while (x := x + (dice.uniform(2.6, 3) if is_across else dice.uniform(5.2, 6.6))) < 60:
            if self.is_clear(x, 3) and dice.chance(occupancy):
                yaw = self.heading(x) + is_across * math.pi / 2 + dice.choice([0, math.pi])
                spot = self.spot(x, -2.4 if is_across else dice.gauss(-1, 0.15))
                add_vehicle(self.scene, spot, yaw + dice.gauss(0, 0.04), 0.05 * (not is_across))

    def add_traffic(self, cars: float, riders: float, walkers: float) -> None:
        dice, side = self.dice, self.side
        for _ in dice.times(cars):
            x = dice.uniform(-55, 55)
            out = -side.parking - dice.uniform(1.2, max(side.lane - 1, 1.3))
            add_vehicle(
                self.scene, self.spot(x, out), self.heading(x) + (self.sign > 0) * math.pi, 0.2
            )
        for _ in dice.times(riders):
            x, yaw = dice.gauss(0, 18), dice.choice([0, math.pi]) + dice.gauss(0, 0.4)
            spot = self.spot(x, dice.uniform(-side.kerb, side.back))
            self.scene.put(vehicles.rider, spot, 0.8, self.heading(x) + yaw)
        for _ in dice.times(walkers):
            out = (
                dice.uniform(0, side.back + 0.5)
                if dice.chance(0.7)
                else dice.uniform(-side.kerb, 8)
            )
            add_people(self.scene, self.spot(dice.gauss(0, 20), out))


def fill_street(scene: Scene) -> None:
    dice, is_downtown = scene.dice, scene.dice.chance(0.3)
    # Most real streets are nearly empty, and a model that expects crowds sees people everywhere.
    bustle = dice.log_uniform(0.2, 1.3)
    for sign in (1, -1):
        roadside = Roadside(scene, sign)
        back = roadside.side.back
        roadside.add_parked_cars()
        roadside.add_traffic(
            cars=2, riders=1.5 * bustle, walkers=bustle * (10 if is_downtown else 5)
        )
        if dice.chance(0.88):
            roadside.add_buildings(dice.uniform(0, 0.3) if is_downtown else dice.log_uniform(2, 18))
        if not is_downtown:
            roadside.add_boundaries(back, dice.uniform(0, 0.85))
            roadside.scatter(vehicles.car, 2, back + 3, back + 14, 2)
        if dice.chance(0.08):
            roadside.add_railing()
        roadside.scatter(structures.street_light, 5, 0.4, back + 1, 0.2)
        roadside.scatter(structures.bollard, 3, 0.3, back + 1, 0.2)
        roadside.scatter(structures.traffic_sign, 3, 0.4, back + 1, 0.2)
        roadside.scatter(structures.signboard, 0.7, back, back + 4, 0.8)
        roadside.scatter(dice.choice(thin.BARRIERS), 1.5, 0.4, back + 4, 1)
        roadside.scatter(structures.shelter, 0.4, back, back + 5, 2)
        for _ in dice.times(6 + 10 * bustle):
            roadside.scatter(dice.choice(STREET_FURNITURE), 1, 0.4, back + 3, 0.4)
        roadside.scatter(clutter.low_box, 1, -roadside.side.kerb, 0, 0.4)
        roadside.add_greenery(dice.uniform(0, 0.3) if is_downtown else dice.uniform(0.4, 2.2))


def fill_park(scene: Scene) -> None:
    for sign in (1, -1):
        roadside = Roadside(scene, sign)
        roadside.add_traffic(cars=0, riders=1, walkers=7)
        roadside.scatter(clutter.seat, 3, 0.6, 3, 0.8)
        roadside.scatter(structures.street_light, 2, 0.4, 1, 0.2)
        for _ in scene.dice.times(5):
            roadside.scatter(scene.dice.choice(STREET_FURNITURE), 1, 0, 6, 0.4)
        roadside.add_boundaries(scene.dice.uniform(0.3, 15), 0.15)
        if scene.dice.chance(0.4):
            roadside.add_buildings(scene.dice.uniform(6, 35))
        roadside.add_greenery(scene.dice.uniform(0.4, 2.5))


def fill_field(scene: Scene) -> None:
    for sign in (1, -1):
        roadside = Roadside(scene, sign)
        roadside.add_traffic(cars=1.5, riders=0.7, walkers=2)
        roadside.scatter(structures.bollard, 3, 0.5, 1, 0.2)
        roadside.scatter(structures.traffic_sign, 1.5, 0.8, 3, 0.2)
        roadside.scatter(structures.signboard, 0.7, 1.5, 4, 0.8)
        roadside.scatter(clutter.low_box, 1, -roadside.side.kerb, 5, 0.4)
        if scene.dice.chance(0.35):
            roadside.add_railing()
        roadside.add_boundaries(roadside.side.back + scene.dice.uniform(1, 10), 0.2)
        roadside.add_greenery(scene.dice.log_uniform(0.1, 3.5))
