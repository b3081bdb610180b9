"""A scene that can be filled with objects, and the scan that a sensor takes of it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice, Floats, bumps
from sparseg.training.simulator.ground import Ground, Labels
from sparseg.training.simulator.props import NO_PROPS, Props
from sparseg.training.simulator.raycast import MISSED, cast
from sparseg.training.simulator.sensors import Sensor
from sparseg.training.simulator.solids import SOLID, Maker, Solids, Thing, axes_of

Spot = tuple[float, float]
# Standard deviations along each axis: of a walker's movement between sweeps, and of the error in a
# sweep's pose.
WALKER_STRIDE_M, POSE_ERROR_M = 0.09, 0.01
GROUND_REFLECTIVITY = {ids.ROAD: 0.2, ids.PARKING: 0.25, ids.SIDEWALK: 0.3, ids.TERRAIN: 0.34}


@dataclass
class SimulatedScan:
    points: Floats  # x, y, z and intensity, in a level frame at the sensor.
    ids: Labels
    instances: Labels
    rings: NDArray[np.int64]
    sensor_height: float

    def labels(self) -> NDArray[np.uint32]:
        """Returns the labels as in a .label file, with the instance in the high 16 bits."""
        return (self.ids | self.instances << 16).astype("<u4")


def _turn(heading: float) -> Floats:
    cos, sin = math.cos(heading), math.sin(heading)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.float32)


def _blur_edges(ranges: Floats, share: float, rng: Generator) -> Floats:
    """Adds mixed returns, whose range lies between an edge and what is just behind it."""
    gaps = np.roll(ranges, rng.choice([-1, 1])) - ranges
    is_mixed = (gaps > 0.1) & (gaps < 1) & (rng.random(len(ranges)) < share)
    return np.where(is_mixed, ranges + gaps * rng.random(len(ranges), np.float32), ranges)


def _crossings(bodies: Solids, boxes: Solids) -> NDArray[np.bool_]:
    """Returns [box, body]: whether the middle part of any axis of the body crosses the box."""
    to_unit = (axes_of(boxes) / boxes["half_size"][..., None]).mT
    middles = ((bodies["centre"] - boxes["centre"][:, None]) @ to_unit)[:, :, None]
    reaches = (0.6 * axes_of(bodies) * bodies["half_size"][..., None]) @ to_unit[:, None]
    reaches[reaches == 0] = 1e-12
    closest, half = -middles / reaches, 1 / np.abs(reaches)
    enter, leave = (closest - half).max(3, initial=-1), (closest + half).min(3, initial=1)
    return np.asarray((enter < leave).any(2))


def _without_overlaps(solids: Solids) -> Solids:
    """Removes people who overlap a wall, and then objects that overlap a person.

    Limbs that stick out of a wall or a sofa would teach the model that any bump is a person.
    """

    def labelled(label: int) -> Solids:
        return solids[solids["label"] == label]

    people = labelled(ids.PERSON)
    walled_in = people["instance"][_crossings(people, labelled(ids.BUILDING)).any(0)]
    solids = solids[~np.isin(solids["instance"], walled_in)]
    people, things = labelled(ids.PERSON), labelled(ids.OTHER_OBJECT)
    unseated = people[~np.isin(people["instance"], things["instance"])]
    in_the_way = things["instance"][_crossings(unseated, things).any(1)]
    return solids[~np.isin(solids["instance"], in_the_way)]


class Scene:
    """The sensor stands at `spot`, and sees `view` radians around `heading`."""

    def __init__(
        self,
        dice: Dice,
        ground: Ground,
        sensor: Sensor,
        spot: Spot,
        heading: float,
        view: float,
        props: Props = NO_PROPS,
    ) -> None:
        self.dice, self.ground, self.sensor, self.props = dice, ground, sensor, props
        self.spot, self.heading, self.view = spot, heading, view
        self._things: list[tuple[Thing, Spot, float, float]] = []
        self._taken: list[tuple[Spot, float]] = [(spot, 1.4 if sensor.height > 1.5 else 0.6)]

    def build(self, make: Maker, spot: Spot, yaw: float, radius: float, lift: float = 0) -> None:
        """Adds an object that may overlap others, unless it is outside the sensor's view."""
        x, y = spot[0] - self.spot[0], spot[1] - self.spot[1]
        distance = math.hypot(x, y)
        bearing = abs(math.remainder(math.atan2(y, x) - self.heading, math.tau))
        if distance <= radius or bearing < self.view / 2 + math.asin(radius / distance):
            self._things.append((self.props.make(make, self.dice), spot, yaw, lift))

    def put(self, make: Maker, spot: Spot, radius: float, yaw: float | None = None) -> bool:
        """Adds an object if its spot is free and in view, and returns whether it was added."""
        count = len(self._things)
        if all(math.dist(spot, other) > (radius + room) * 0.8 for other, room in self._taken):
            self.build(make, spot, self.dice.angle() if yaw is None else yaw, radius + 1)
            if len(self._things) > count:
                self._taken.append((spot, radius))
        return len(self._things) > count

    def scan(self) -> SimulatedScan:
        origin = self._origin(behind=0)
        return self._sweep(origin, self._solids_around(origin))

    def stacked_scan(self, sweeps: int, metres_per_sweep: float) -> SimulatedScan:
        """Stacks sweeps from a moving sensor in the newest sweep's frame. Walkers leave trails."""
        rng, newest = self.dice.for_arrays(), self._origin(behind=0)
        solids = self._solids_around(newest)
        strides = rng.normal(0, WALKER_STRIDE_M, (len(self._things) + 1, 3)) * [1, 1, 0]
        strides *= rng.random((len(strides), 1)) < 0.5
        is_walker = np.isin(solids["label"], ids.HUMANS)
        parts = []
        for age in range(sweeps):
            origin, moved = self._origin(age * metres_per_sweep), solids.copy()
            moved["centre"] += newest - origin
            moved["centre"][is_walker] += age * strides[solids["instance"][is_walker]]
            part = self._sweep(origin, moved)
            travelled = (origin - newest) @ _turn(self.heading)
            part.points[:, :3] += travelled + rng.normal(0, POSE_ERROR_M, 3)
            parts.append(part)
        return SimulatedScan(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.instances for part in parts]),
            np.concatenate([part.rings for part in parts]),
            self.sensor.height,
        )

    def _origin(self, behind: float) -> Floats:
        x, y = self.spot[0] - behind, self.spot[1]
        return np.array([x, y, self.ground.height_at(x, y) + self.sensor.height], np.float32)

    def _sweep(self, origin: Floats, solids: Solids) -> SimulatedScan:
        rng, sensor = self.dice.for_arrays(), self.sensor
        rays = sensor.rays()
        seen = np.abs(np.arctan2(rays[1], rays[0])) <= self.view / 2
        rays, rings = rays[:, seen], sensor.pattern.rings[seen]
        world_rays = _turn(self.heading) @ rays

        ranges, labels, reflectivity = self._ground_returns(origin, world_rays, rng)
        ranges, struck = cast(world_rays, ranges, solids, rng)
        hit, instances = struck != MISSED, np.zeros_like(labels)
        labels[hit], instances[hit] = solids["label"][struck[hit]], solids["instance"][struck[hit]]
        reflectivity[hit] = solids["reflectivity"][struck[hit]]

        # The ground is seen at a grazing angle, so its returns fade at a much shorter range than
        # those of objects.
        faintness = (ranges / (sensor.reach * np.where(hit, 2.5, self.ground.reach_share))) ** 4
        returned = rng.random(len(ranges)) > sensor.dropout + faintness / (1 + faintness)
        returned &= labels != ids.UNKNOWN
        returned[hit] &= rng.random(hit.sum()) >= solids["lost"][struck[hit]]
        ranges = _blur_edges(ranges, sensor.mixed_returns, rng)
        ranges += rng.normal(0, sensor.ring_bias, rings.max(initial=0) + 1)[rings]
        ranges += rng.normal(0, sensor.range_noise, len(ranges))
        intensity = (reflectivity + rng.normal(0, 0.05, len(ranges))).clip(0, 0.99)
        points = np.vstack([rays * ranges, intensity]).T[returned].astype(np.float32, order="C")
        return SimulatedScan(
            points, labels[returned], instances[returned], rings[returned], sensor.height
        )

    def _ground_returns(
        self, origin: Floats, rays: Floats, rng: Generator
    ) -> tuple[Floats, Labels, Floats]:
        ranges, labels = self.ground.cast(origin, rays)
        blades = rng.exponential(0.45 * self.ground.grass_height, len(ranges))
        earlier = np.minimum(blades / np.maximum(-rays[2], 0.04), 0.2 * ranges)
        if self.ground.tall_grass_height:
            patches = bumps(rays[0] * ranges + self.ground.phase, rays[1] * ranges, 11)
            stalks = self.ground.tall_grass_height * (patches + 0.6).clip(0, 1)
            # Most rays are stopped by the tops of the stalks, and few get down to the soil.
            stalks *= rng.beta(2, 1.5, len(ranges))
            earlier = np.minimum(earlier + stalks / np.maximum(-rays[2], 0.04), 0.5 * ranges)
        ranges -= earlier * (labels == ids.TERRAIN)
        reflectivity = 0.04 * bumps(rays[0] * ranges, rays[1] * ranges, 4)
        for label, usual in GROUND_REFLECTIVITY.items():
            reflectivity[labels == label] += usual * rng.uniform(0.7, 1.3)
        return ranges, labels, reflectivity

    def _solids_around(self, origin: Floats) -> Solids:
        places = [(*spot, lift) for _, spot, _, lift in self._things]
        x, y, lift = np.array(places, np.float32).reshape(-1, 3).T
        positions = np.stack([x, y, self.ground.surface(x, y)[0] + lift], 1) - origin
        placed = [
            thing.placed(position, yaw, instance)
            for instance, ((thing, _, yaw, _), position) in enumerate(
                zip(self._things, positions, strict=True), start=1
            )
        ]
        solids = _without_overlaps(np.concatenate([np.empty(0, SOLID), *placed], dtype=SOLID))
        solids["instance"][solids["label"] >= ids.ROAD] = 0
        return solids
