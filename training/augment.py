"""Training samples: sectors of scans, varied so that the model fits no one sensor or place."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.dataset import IGNORED, Dataset, Scan, azimuths

SECTOR = np.radians(75)
FRAMES_PER_PLACE = 50
SURVEYED_SCANS = 500
SMALLEST_PASTED = 25
THINNEST = 4  # A thinned sample keeps at least one ring in this many.


def rotation(axis: int, angle: float) -> NDArray[np.float32]:
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3, dtype=np.float32)
    matrix[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
    return matrix


def within(scan: Scan, place: NDArray[np.float32], metres: float) -> NDArray[np.bool_]:
    x, y = (np.abs(scan.points[:, axis] - place[axis]) for axis in range(2))
    return (x < metres) & (y < metres)


class Sampler:
    def __init__(self, dataset: Dataset, sensor_height: float) -> None:
        self.dataset = dataset
        self.sensor_height = sensor_height
        self.places = self._group_by_place(dataset.paths)
        self.class_counts = np.zeros(len(dataset.classes))
        objects = defaultdict(list)
        for path in dataset.paths[:: 1 + len(dataset.paths) // SURVEYED_SCANS]:
            scan = dataset.read(path)
            known = scan.classes[scan.classes != IGNORED]
            self.class_counts += np.bincount(known, minlength=len(dataset.classes))
            for found in self._rare_objects(scan):
                objects[found.classes.max()].append(found)
        if not self.class_counts.any():
            raise ValueError("no label has the id of any class; give your own list with --classes")
        self.objects_by_class = list(objects.values())
        # A class with one example would only be learnt by heart.
        chances = np.sqrt([len(examples) for examples in self.objects_by_class])
        self.paste_chances = chances / chances.sum()

    @staticmethod
    def _group_by_place(paths: list[Path]) -> list[list[Path]]:
        """Neighbouring frames show the same things, and must not outweigh a lone one."""
        places = defaultdict(list)
        for index, path in enumerate(paths):
            frame = int(path.stem) if path.stem.isdigit() else index
            places[path.parent, frame // FRAMES_PER_PLACE].append(path)
        return list(places.values())

    def _rare_objects(self, scan: Scan) -> list[Scan]:
        """Each with its z counted from the ground under it."""
        pasted = [index for index, entry in enumerate(self.dataset.classes) if entry.paste]
        rest, objects = scan.select(np.isin(scan.classes, pasted)), []
        while len(rest):
            members = rest.instances == rest.instances[0]
            if rest.instances[0] == 0:
                # Poles and signs have no instance ids; what stands together is one object.
                members &= within(rest, rest.points[0, :2], 1.0)
            else:
                members &= rest.classes == rest.classes[0]
            found, rest = rest.select(members), rest.select(~members)
            if len(found) >= SMALLEST_PASTED:
                found.points[:, 2] -= self._ground_under(found, scan)
                objects.append(found)
        return objects

    def _ground_under(self, thing: Scan, scan: Scan) -> float:
        around = scan.points[within(scan, thing.points[:, :2].mean(0), 2.0), 2]
        return float(np.quantile(around, 0.05)) if len(around) else -self.sensor_height

    def sample(self, rng: Generator) -> Scan:
        scan = self._sector(rng)
        if self.objects_by_class:
            for _ in range(rng.integers(6)):
                scan = self._paste(scan, rng)
        if rng.random() < 0.45:
            every = rng.choice([2, 3, THINNEST, THINNEST])
            scan = scan.select(scan.rings % every == rng.integers(every))
        self._remount(scan.points, rng)
        vary_intensity(scan, rng)
        return scan

    def _sector(self, rng: Generator) -> Scan:
        """A sector of a random place, turned to begin at azimuth 0."""
        place = self.places[rng.integers(len(self.places))]
        scan = self.dataset.read(place[rng.integers(len(place))])
        angles = azimuths(scan.points)
        # Centred on a point, so that a lidar with a narrow view never gives an empty sector.
        start = float(rng.choice(angles)) - SECTOR / 2
        sector = scan.select(np.cos(angles - np.float32(start + SECTOR / 2)) > np.cos(SECTOR / 2))
        sector.points[:, :3] = sector.points[:, :3] @ rotation(2, -start).T
        return sector

    def _paste(self, scan: Scan, rng: Generator) -> Scan:
        """Adds an object at its own range, so that its density stays true, on the ground there."""
        objects = self.objects_by_class[rng.choice(len(self.paste_chances), p=self.paste_chances)]
        pasted = Scan.join([objects[rng.integers(len(objects))]])
        xyz = pasted.points[:, :3]
        centre = xyz.mean(0) * [1, 1, 0]
        shape = rotation(2, rng.normal(0, 0.5)) * rng.uniform(0.88, 1.12, 3)
        shape[:, 1] *= rng.choice([-1, 1])
        xyz[:] = (xyz - centre) @ shape.T + centre
        turn = rng.uniform(0, SECTOR) - np.arctan2(centre[1], centre[0])
        xyz[:] = xyz @ rotation(2, turn).T
        xyz[:, 2] += self._ground_under(pasted, scan)
        pasted.points[:, 3] *= rng.uniform(0.7, 1.3)
        return Scan.join([scan, pasted])

    def _remount(self, points: NDArray[np.float32], rng: Generator) -> None:
        """Turns, flips, scales about the ground, tilts and shifts."""
        tilt = rotation(0, rng.normal(0, 0.015)) @ rotation(1, rng.normal(0, 0.015))
        shape = tilt @ rotation(2, rng.uniform(0, 2 * np.pi)) * rng.uniform(0.92, 1.08)
        shape *= rng.uniform(0.95, 1.05, 3) * [1, rng.choice([-1, 1]), 1]
        ground = np.array([0, 0, -self.sensor_height], np.float32)
        shift = (ground + rng.normal(0, [0.5, 0.5, 0.08])).astype(np.float32)
        noise = rng.standard_normal((len(points), 3), np.float32) * rng.uniform(0, 0.008)
        points[:, :3] = (points[:, :3] - ground) @ shape.T + shift + noise


def vary_intensity(scan: Scan, rng: Generator) -> None:
    if rng.random() < 0.3:
        scan.points[:, 3] = np.nan
        return
    # A gain for each class as well: a few places show only a few paints and pavements.
    gains = rng.uniform(0.75, 1.25) * rng.uniform(0.9, 1.1, scan.classes.max(initial=0) + 2)
    scan.points[:, 3] *= gains[scan.classes + 1]
