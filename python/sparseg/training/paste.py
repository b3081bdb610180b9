"""Pastes objects into scans by casting the scan's own rays at them.

In this way an object gets the point density of the receiving sensor, and occlusion is correct in
both directions.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.dataset import Scan, rotation
from sparseg.training.simulator import clutter, people, plants, structures, thin, vehicles
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.props import NO_PROPS, Props
from sparseg.training.simulator.raycast import MISSED, cast
from sparseg.training.simulator.solids import SOLID, Maker, Shape, Solids, moved

MIN_POINTS = 25
MAX_POINTS = 1200
FARTHEST_M, FARTHEST_THIN_M = 45.0, 14.0
# The standard deviation, in metres, of a sideways shift from visible ground. The shift lets objects
# also stand on occluded ground.
SIDESTEP = 2.0
SIMULATED: list[Maker] = [
    *(people.person,) * 8,
    *(vehicles.rider,) * 2,
    *(vehicles.parked_two_wheeler, plants.shrub, plants.sapling, clutter.seat),
    *(structures.bollard, structures.gatepost, structures.traffic_sign, structures.street_light),
    *(clutter.bin_or_cabinet, clutter.box_on_post, clutter.oddment, clutter.low_box),
    *(clutter.oddment, clutter.jumble, clutter.stand, plants.pot_plant),
    *(vehicles.car, vehicles.car, vehicles.lorry, vehicles.trailer),
    *(clutter.sitter, thin.chain, thin.twigs),
]


@dataclass
class Cutout:
    """A real object, as one small disc for each point. It is at the origin, and is seen along x."""

    discs: Solids
    distance: float  # The object's horizontal range in the scan that it came from.
    brightness: float  # The median intensity of the scan that the object came from.


def _near(scan: Scan, place: NDArray[np.float32], metres: float) -> NDArray[np.bool_]:
    x, y = (np.abs(scan.points[:, axis] - place[axis]) for axis in range(2))
    return (x < metres) & (y < metres)


def _cut_out(thing: Scan, scan: Scan) -> Cutout:
    centre = thing.points[:, :3].mean(0)
    around = _near(scan, centre, 2.0 + np.ptp(thing.points[:, :2], axis=0).max())
    centre[2] = np.quantile(scan.points[around, 2], 0.05)
    thing = thing.select(np.arange(len(thing)) % -(-len(thing) // MAX_POINTS) == 0)
    xyz = (thing.points[:, :3] - centre) @ rotation(2, float(np.arctan2(centre[1], centre[0])))
    gaps = np.sort(np.linalg.norm(xyz[:, None, 1:] - xyz[:, 1:], axis=2), axis=1)
    discs = np.zeros(len(xyz), SOLID)
    discs["shape"], discs["centre"], discs["label"] = Shape.ELLIPSOID, xyz, thing.labels
    # A disc's width comes from the nearest neighbours, which are on the same ring. Its height comes
    # from the next neighbours, which are on the rings above and below.
    discs["half_size"] = (
        0.005,
        0.7 * np.median(gaps[:, 2]) + 1e-3,
        0.7 * np.median(gaps[:, 6]) + 1e-3,
    )
    discs["reflectivity"] = np.nan_to_num(thing.points[:, 3], nan=0.3)
    return Cutout(discs, float(np.hypot(*centre[:2])), _brightness(scan))


def _brightness(scan: Scan) -> float:
    return float(np.nan_to_num(np.median(scan.points[::20, 3]), nan=0.3)) + 0.01


class Paster:
    def __init__(
        self,
        pasted_targets: list[int],
        simulated: NDArray[np.int64] | None,
        props: Props = NO_PROPS,
    ) -> None:
        """`simulated` maps each simulator id to its target. If it is None, only real objects are
        pasted.
        """
        self.pasted_targets, self.simulated, self.props = pasted_targets, simulated, props
        self.cutouts: dict[int, list[Cutout]] = defaultdict(list)

    def collect(self, scan: Scan) -> None:
        """Cuts rare objects out of a scan whose labels are targets, and keeps them to paste."""
        rest = scan.select(np.isin(scan.labels, self.pasted_targets))
        while len(rest):
            members = rest.instances == rest.instances[0]
            if rest.instances[0] == 0:
                # Poles and signs have no instance ids, so nearby points count as one object.
                members &= _near(rest, rest.points[0], 1.0)
            else:
                members &= rest.labels == rest.labels[0]
            thing, rest = rest.select(members), rest.select(~members)
            if len(thing) >= MIN_POINTS:
                self.cutouts[thing.labels.max()].append(_cut_out(thing, scan))

    def paste(self, scan: Scan, sensor_height: float, is_real: bool, rng: Generator) -> None:
        # With few classes, paste few objects. Otherwise the model would learn that anything pasted
        # is a person.
        count = rng.integers(min(len(self.cutouts), 4) + 1)
        objects = [self._real(scan, rng) for _ in range(count)]
        if is_real and self.simulated is not None:
            objects += [self._simulated(SIMULATED, scan, rng) for _ in range(rng.integers(6))]
        _place(objects, scan, sensor_height, FARTHEST_M, rng)

    def paste_thin_things(self, scan: Scan, sensor_height: float, rng: Generator) -> None:
        """Adds thin objects to a noisy sample, so the network learns to tell them from noise."""
        if self.simulated is not None:
            objects = [self._simulated(thin.THIN_THINGS, scan, rng) for _ in range(rng.integers(5))]
            _place(objects, scan, sensor_height, FARTHEST_THIN_M, rng)

    def _real(self, scan: Scan, rng: Generator) -> tuple[Solids, float]:
        """Returns a real object, and the shortest range at which it has enough points."""
        by_class = list(self.cutouts.values())
        # Classes with few examples are chosen less often, because the model would memorise them.
        chances = np.sqrt([len(examples) for examples in by_class])
        examples = by_class[rng.choice(len(by_class), p=chances / chances.sum())]
        cutout = examples[rng.integers(len(examples))]
        discs = cutout.discs.copy()
        discs["centre"] *= rng.uniform(0.88, 1.12, 3) * [1, rng.choice([-1, 1]), 1]
        discs["reflectivity"] *= rng.uniform(0.7, 1.3) * _brightness(scan) / cutout.brightness
        return discs, 0.7 * cutout.distance

    def _simulated(self, makers: list[Maker], scan: Scan, rng: Generator) -> tuple[Solids, float]:
        assert self.simulated is not None
        dice = Dice(int(rng.integers(1 << 62)))
        solids = self.props.make(dice.choice(makers), dice).placed((0, 0, 0), dice.angle())
        solids["label"] = self.simulated[solids["label"]]
        solids["reflectivity"] *= _brightness(scan) / 0.27
        reach = np.hypot(*(np.abs(solids["centre"]) + solids["half_size"]).max(0)[:2])
        return solids, 1.5 + float(reach)


def _place(
    objects: list[tuple[Solids, float]],
    scan: Scan,
    sensor_height: float,
    farthest: float,
    rng: Generator,
) -> None:
    """Pastes the objects at free spots. Each object is paired with its minimum range."""
    placed = [np.empty(0, SOLID)]
    for instance, (solids, nearest) in enumerate(objects, start=scan.instances.max() + 1):
        spot = free_spot(scan, sensor_height, nearest, rng, farthest)
        if spot is not None:
            bearing = float(np.arctan2(spot[1], spot[0]))
            placed.append(moved(solids, tuple(spot), bearing + rng.normal(0, 0.15), instance))
    _cast_into(scan, np.concatenate(placed, dtype=SOLID), rng)


def free_spot(
    scan: Scan, sensor_height: float, nearest: float, rng: Generator, farthest: float = FARTHEST_M
) -> NDArray[np.float32] | None:
    """Returns a spot on flat, empty ground, or None. The spot may be partly occluded."""
    distances = np.hypot(scan.points[:, 0], scan.points[:, 1])
    is_low = np.abs(scan.points[:, 2] + sensor_height) < 0.3 + 0.02 * distances
    rows = np.flatnonzero(is_low & (distances > nearest) & (distances < farthest))
    if not len(rows):
        return None
    # Far points weigh more, because points get sparser with range but people do not.
    weights = distances[rows].astype(np.float64) ** 2
    for spot in scan.points[rng.choice(rows, 4, p=weights / weights.sum()), :3]:
        if rng.random() < 0.5:
            spot = rotation(2, rng.normal(0, SIDESTEP) / np.hypot(*spot[:2])) @ spot
        rises = scan.points[_near(scan, spot, 0.45), 2] - spot[2]
        if np.abs(rises[rises < 2]).max(initial=0) < 0.15:
            return spot
    return None


def _cast_into(scan: Scan, solids: Solids, rng: Generator) -> None:
    ranges = np.linalg.norm(scan.points[:, :3], axis=1)
    rays = np.ascontiguousarray(scan.points[:, :3].T / ranges)
    ranges, struck = cast(rays, ranges, solids, rng)
    hit = np.flatnonzero(struck != MISSED)
    noisy = ranges[hit] + rng.normal(0, rng.uniform(0.004, 0.02), len(hit))
    scan.points[hit, :3] = (rays[:, hit] * noisy).T
    intensity = solids["reflectivity"][struck[hit]] * rng.normal(1, 0.15, len(hit))
    scan.points[hit, 3] = np.where(np.isnan(scan.points[hit, 3]), np.nan, intensity.clip(0, 1))
    scan.labels[hit] = solids["label"][struck[hit]]
    scan.instances[hit] = solids["instance"][struck[hit]]
