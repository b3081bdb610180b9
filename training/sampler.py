"""Training samples: sectors of scans, drawn from the sources of a mix."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.augment import drop_rings, miscalibrate, mix_by_elevation, remount, vary_intensity
from training.classes import IGNORED, Class, Targets
from training.dataset import Dataset, Scan, group_by_place, rotation
from training.mix import Source
from training.paste import Paster
from training.rings import azimuths
from training.simulator.places import simulate

# In radians and metres. A sector is too narrow near the sensor to show where a kerb runs, so some
# samples are wide and short.
NARROW, WIDE = (float(np.radians(75)), np.inf), (float(np.radians(200)), 14.0)
WIDE_SHARE = 0.4
SURVEYED_SCANS = 200
MIN_POINTS = 500


class RealSectors:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.places = dataset, group_by_place(dataset.paths)

    def draw(self, view: float, rng: Generator) -> tuple[Scan, float]:
        """A sector, and the height of its sensor."""
        scan = self._sector(view, rng)
        if rng.random() < 0.1:
            scan = mix_by_elevation(scan, self._sector(view, rng), rng)
        if rng.random() < 0.5:
            scan = drop_rings(scan, rng)
        return scan, self.dataset.sensor_height

    def _sector(self, view: float, rng: Generator) -> Scan:
        place = self.places[rng.integers(len(self.places))]
        scan = self.dataset.read(place[rng.integers(len(place))])
        angles = azimuths(scan.points)
        # Centred on a point, so that a lidar with a narrow view never gives an empty sector.
        middle = rng.choice(angles)
        sector = scan.select(np.cos(angles - middle) > np.cos(view / 2))
        sector.points[:, :3] = sector.points[:, :3] @ rotation(2, middle)
        return sector


class SimulatedSectors:
    def draw(self, view: float, rng: Generator) -> tuple[Scan, float]:
        scan = simulate(int(rng.integers(1 << 62)), view=view)
        if len(scan.ids) < MIN_POINTS:
            return self.draw(view, rng)
        ids, instances = scan.ids.astype(np.int64), scan.instances.astype(np.int64)
        return Scan(scan.points, ids, instances, scan.rings), scan.sensor_height


class Sampler:
    def __init__(self, sources: list[Source], classes: list[Class], model_height: float) -> None:
        self.model_height, self.targets = model_height, Targets(classes)
        self.sectors = [
            RealSectors(s.dataset) if s.dataset else SimulatedSectors() for s in sources
        ]
        self.tables = [self.targets.table(source.sets) for source in sources]
        self.shares = np.array([source.share for source in sources]) / sum(s.share for s in sources)
        with_tables = list(zip(sources, self.tables, strict=True))
        self.paster = Paster(
            [index for index, entry in enumerate(classes) if entry.paste],
            next((table for source, table in with_tables if not source.dataset), None),
        )
        for source, table in with_tables:
            if (dataset := source.dataset) and source.lends_objects:
                for path in dataset.paths[:: 1 + len(dataset.paths) // SURVEYED_SCANS]:
                    scan = dataset.read(path)
                    self.paster.collect(
                        Scan(scan.points, table[scan.labels], scan.instances, scan.rings)
                    )

    def sample(self, rng: Generator) -> Scan:
        """In the model's frame, with targets for labels."""
        source = rng.choice(len(self.shares), p=self.shares)
        view, reach = WIDE if rng.random() < WIDE_SHARE else NARROW
        scan, height = self.sectors[source].draw(view, rng)
        is_near = np.hypot(scan.points[:, 0], scan.points[:, 1]) < reach
        if is_near.sum() >= MIN_POINTS:
            scan = scan.select(is_near)
        scan.labels = self.tables[source][scan.labels]
        is_real = isinstance(self.sectors[source], RealSectors)
        self.paster.paste(scan, height, is_real, rng)
        if rng.random() < (0.3 if is_real else 0.6):
            miscalibrate(scan, rng)
        vary_intensity(scan, rng)
        remount(scan.points, height, self.model_height, rng)
        return scan

    def class_counts(self, samples: int) -> NDArray[np.int64]:
        """How many points of each class alone some samples have."""
        rng, classes = np.random.default_rng(0), len(self.targets.classes)
        labels = np.concatenate([self.sample(rng).labels for _ in range(samples)])
        if (labels == IGNORED).all():
            raise ValueError("no label has the id of any class; give your own list with --classes")
        return np.bincount(labels[labels != IGNORED], minlength=classes)[:classes] + 1
