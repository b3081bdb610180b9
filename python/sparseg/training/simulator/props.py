"""Objects made of meshes, which replace the objects made of simple shapes."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from sparseg.training.simulator import clutter, ids, people, plants, vehicles
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.solids import Maker, Material, Surface, Thing, Vector

POSTURES = {"standing": 66, "crouching": 16, "lying": 18}
VEHICLES = {
    "car": ids.CAR,
    "truck": ids.TRUCK,
    "bus": ids.BUS,
    "trailer": ids.OTHER_VEHICLE,
    "bicycle": ids.BICYCLE,
    "motorcycle": ids.MOTORCYCLE,
}
OBJECTS = ["seat", "table", "furniture", "small", "hanging", "plant", "goods", "street"]
KINDS = [*POSTURES, "seated", *OBJECTS, *VEHICLES]
LOOSE = ["seat", "small", "hanging", "plant", "street", "bicycle", "motorcycle"]
OCCUPIED_SEATS = 0.35


class Props:
    """Makes objects from meshes. Up to `share` of the objects that have meshes use them."""

    def __init__(self, meshes: Mapping[str, Sequence[Surface]], share: float = 0.8) -> None:
        self.meshes, self.share = meshes, share
        stand_ins: dict[Maker, list[str]] = {
            people.person: list(POSTURES),
            clutter.seat: ["seat"],
            clutter.sitter: ["seated"],
            clutter.table: ["table"],
            clutter.furniture: ["furniture"],
            clutter.knick_knack: ["small"],
            clutter.drapery: ["hanging"],
            plants.pot_plant: ["plant"],
            clutter.pallet: ["goods"],
            clutter.oddment: ["street", "furniture"],
            clutter.bin_or_cabinet: ["street", "goods"],
            vehicles.car: ["car"],
            vehicles.lorry: ["truck"],
            vehicles.coach: ["bus"],
            vehicles.trailer: ["trailer"],
            vehicles.parked_two_wheeler: ["bicycle", "motorcycle"],
        }
        self._kinds = {make: [k for k in ks if k in meshes] for make, ks in stand_ins.items()}
        self._loose = [mesh for kind in LOOSE for mesh in meshes.get(kind, [])]

    def make(self, plain: Maker, dice: Dice) -> Thing:
        if plain is clutter.jumble and self._loose and dice.chance(self.share):
            return self._jumble(dice)
        kinds = self._kinds.get(plain)
        if not kinds:
            return plain(dice)
        (kind,) = dice.choices(kinds, [POSTURES.get(kind, 1) for kind in kinds])
        # A kind with few meshes uses them less often, because the model would memorise them.
        count = len(self.meshes[kind])
        if self.share < 1 and not dice.chance(self.share * count / (count + 10)):
            return plain(dice)
        return self._maker(kind)(dice)

    def _maker(self, kind: str) -> Maker:
        if kind in POSTURES:
            return partial(self._person, kind)
        if kind in VEHICLES:
            return partial(self._vehicle, kind)
        if kind == "seated":
            return self._sitter
        return self._seat if kind == "seat" else partial(self._object, kind)

    def _person(self, posture: str, dice: Dice) -> Thing:
        thing, mesh = Thing(), dice.choice(self.meshes[posture])
        (x, y, z), cloth = _stretched(mesh, dice, 0.05), _cloth(dice)
        bulk = 1.0
        if posture == "standing":
            bulk = dice.uniform(0.95, 1.2)
            people.add_belongings(thing, dice, 2 * z, cloth)
        thing.mesh(mesh, (0, 0, 0), (x * bulk, y * bulk, z), cloth)
        return thing

    def _vehicle(self, kind: str, dice: Dice) -> Thing:
        thing, mesh = Thing(), dice.choice(self.meshes[kind])
        x, y, z = _stretched(mesh, dice, 0.08)
        paint = vehicles.paint_of(dice, VEHICLES[kind])._replace(roughness=dice.uniform(0, 0.015))
        thing.mesh(mesh, (0, 0, 0), (x, y, z), paint, yaw=(y > x) * np.pi / 2)
        return thing

    def _object(self, kind: str, dice: Dice) -> Thing:
        thing, mesh = Thing(), dice.choice(self.meshes[kind])
        x, y, z = _stretched(mesh, dice, 0.25)
        material = clutter.worn(dice)
        if kind == "table":
            z *= dice.uniform(0.7, 0.8) / (2 * z) if 0.25 < z < 0.5 else 1
        elif kind == "plant":
            x, y, z = np.multiply((x, y, z), max(dice.uniform(0.25, 0.9) / z, 1))
            material = material._replace(label=ids.VEGETATION, holes=dice.uniform(0, 0.3))
        thing.mesh(mesh, (0, 0, 0), (x, y, z), material)
        return thing

    def _jumble(self, dice: Dice) -> Thing:
        """Makes a heap. Random sizes and orientations give many outlines from few meshes."""
        thing = Thing()
        for centre, size in clutter.jumbled_boxes(dice):
            thing.tumbled(dice.choice(self._loose), centre, size, clutter.worn(dice), dice)
        return thing

    def _seat(self, dice: Dice) -> Thing:
        thing, mesh = Thing(), dice.choice(self.meshes["seat"])
        x, y, z = _stretched(mesh, dice, 0.1)
        thing.mesh(mesh, (0, 0, 0), (x, y, z), clutter.worn(dice))
        # Find the seat with a ray from above, and the backrest with a ray from the front. Both rays
        # are in the mesh's unit cube.
        seat = 2 - _distance(mesh, (0.25, 0, 2), (0, 0, -1), otherwise=2)
        back = 2 - _distance(mesh, (2, 0, seat + 0.25 / z), (-1, 0, 0), otherwise=2 + 0.2 / x)
        if "seated" in self.meshes and dice.chance(OCCUPIED_SEATS):
            sideways = dice.uniform(-1, 1) * max(y - 0.4, 0)
            self._sit_down(thing, dice, (back * x, sideways, (seat + 1) * z))
        elif dice.chance(0.2):
            clutter.add_coat(thing, dice, (back * x, 0, 2 * z))
        return thing

    def _sitter(self, dice: Dice) -> Thing:
        thing = clutter.office_chair(dice)
        self._sit_down(thing, dice, (dice.uniform(-0.26, -0.1), 0, 0.5))
        return thing

    def _sit_down(self, thing: Thing, dice: Dice, back_of_seat: Vector) -> None:
        body, (x, y, z) = dice.choice(self.meshes["seated"]), back_of_seat
        half_size = _stretched(body, dice, 0.05)
        # A seated person is nearly three times as tall as the seat.
        lift = max(z - 0.68 * half_size[2], 0)
        thing.mesh(body, (x + half_size[0], y, lift), half_size, _cloth(dice))


def _cloth(dice: Dice) -> Material:
    reflectivity, folds = dice.uniform(0.05, 0.5), dice.uniform(0.003, 0.02)
    return Material(ids.PERSON, reflectivity, roughness=folds, lost=dice.uniform(0, 0.5) ** 2)


def _stretched(mesh: Surface, dice: Dice, most: float) -> Vector:
    x, y, z = (float(half) * dice.uniform(1 - most, 1 + most) for half in mesh.half_size)
    return x, y, z


def _distance(mesh: Surface, start: Vector, direction: Vector, otherwise: float) -> float:
    (distance,) = mesh.distances(np.array([start], "f4"), np.array([direction], "f4"))
    return float(distance) if np.isfinite(distance) else otherwise


NO_PROPS = Props({})
