"""Training samples: sectors of scans, drawn from the sources of a mix."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.augment import (
    drop_rings,
    miscalibrate,
    mix_by_elevation,
    remount,
    vary_intensity,
)
from sparseg.training.classes import IGNORED, Class, Targets, standard_ids
from sparseg.training.dataset import SURVEYED_SCANS, Dataset, Scan, group_by_place, rotation
from sparseg.training.mix import Source
from sparseg.training.paste import Paster
from sparseg.training.rings import azimuths
from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.places import PLACES, random_place, simulate
from sparseg.training.simulator.props import NO_PROPS, Props
from sparseg.training.weather import with_noise

# The angle (radians) and the reach (metres) of a sector. Near the sensor, a narrow sector does not
# show where a kerb runs, so some samples are wide and short.
NARROW, WIDE = (float(np.radians(75)), np.inf), (float(np.radians(200)), 14.0)
WIDE_SHARE = 0.4
ROOM_VIEW = float(np.radians(300))
MIN_POINTS = 500
# If a smaller share of the points is on the floor, the node may misjudge the sensor's height or use
# the default. Some such samples therefore get a wrong height.
MIN_FLOOR_SHARE = 0.04
NOISY_SHARE = 0.4
STACKED_SHARE, MAX_SWEEPS = 0.05, 10

_simulate = lru_cache(maxsize=256)(simulate)


class Sector(NamedTuple):
    scan: Scan
    sensor_height: float
    is_indoors: bool = False


class RealSectors:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.places = dataset, group_by_place(dataset.paths)

    def draw(self, view: float, rng: Generator) -> Sector:
        scan = self._sector(view, rng)
        if rng.random() < 0.1:
            scan = mix_by_elevation(scan, self._sector(view, rng), rng)
        if rng.random() < 0.5:
            scan = drop_rings(scan, rng)
        return Sector(scan, self.dataset.sensor_height)

    def _sector(self, view: float, rng: Generator) -> Scan:
        place = self.places[rng.integers(len(self.places))]
        scan = self.dataset.read(place[rng.integers(len(place))])
        angles = azimuths(scan.points)
        # The sector is centred on a point, so that it is not empty even if the view is narrow.
        middle = rng.choice(angles)
        sector = scan.select(np.cos(angles - middle) > np.cos(view / 2))
        sector.points[:, :3] = sector.points[:, :3] @ rotation(2, middle)
        return sector


class SimulatedSectors:
    def __init__(self, places: list[str], props: Props, default_height: float) -> None:
        self.places, self.props, self.default_height = places, props, default_height

    def draw(self, view: float, rng: Generator) -> Sector:
        seed = int(rng.integers(1 << 62))
        place = random_place(Dice(seed + 1), self.places)
        is_cramped = PLACES[place].is_cramped
        # A room has so few voxels that a wide view costs no more than a sector of a street.
        view, sweeps = ROOM_VIEW if is_cramped else view, 1
        if rng.random() < STACKED_SHARE:
            # Stacked sweeps have many points, so a narrow view limits their cost.
            view, sweeps = NARROW[0], int(rng.integers(2, MAX_SWEEPS + 1))
        scan = _simulate(seed, place, None, view, self.props, sweeps)
        if len(scan.ids) < MIN_POINTS:
            return self.draw(view, rng)
        height = scan.sensor_height
        if is_cramped and (scan.ids == ids.ROAD).mean() < MIN_FLOOR_SHARE and rng.random() < 0.5:
            height = rng.choice([self.default_height, rng.uniform(0.2, 2)])
        labels, instances = scan.ids.astype(np.int64), scan.instances.astype(np.int64)
        sector = Scan(scan.points.copy(), labels, instances, scan.rings)
        return Sector(sector, height, PLACES[place].is_indoors)


def _with_standard_ids(tables: list[NDArray[np.int64]], classes: list[Class]) -> NDArray[np.int64]:
    """Returns copies of tables of targets, in which SemanticKITTI's ids find the user's classes."""
    copies = np.array(tables)
    for index, standard_id in enumerate(standard_ids(classes)):
        if standard_id not in (ids.UNKNOWN, classes[index].id):
            copies[:, standard_id] = index
    return copies


class Sampler:
    def __init__(
        self,
        sources: list[Source],
        classes: list[Class],
        model_height: float,
        props: Props = NO_PROPS,
    ) -> None:
        self.model_height, self.targets = model_height, Targets(classes)
        self.knows_noise = any(entry.is_noise for entry in classes)
        self.sectors = [
            RealSectors(s.dataset) if s.dataset else SimulatedSectors(s.places, props, model_height)
            for s in sources
        ]
        self.tables = [self._table(source) for source in sources]
        self.standard_tables = _with_standard_ids(self.tables, classes)
        self.shares = np.array([source.share for source in sources]) / sum(s.share for s in sources)
        with_tables = list(zip(sources, self.tables, strict=True))
        self.paster = Paster(
            [index for index, entry in enumerate(classes) if entry.paste],
            next((table for source, table in with_tables if not source.dataset), None),
            props,
        )
        for source, table in with_tables:
            if (dataset := source.dataset) and source.lends_objects:
                for path in dataset.paths[:: 1 + len(dataset.paths) // SURVEYED_SCANS]:
                    scan = dataset.read(path)
                    self.paster.collect(
                        Scan(scan.points, table[scan.labels], scan.instances, scan.rings)
                    )

    def _table(self, source: Source) -> NDArray[np.int64]:
        boxed = source.dataset.boxed_ids() if source.dataset else set()
        return self.targets.table(self.targets.outside(boxed) | source.sets)

    def sample(self, rng: Generator, scene_seed: int | None = None) -> Scan:
        """Returns an augmented sample in the model's frame, with targets in place of label ids.

        Samples with the same `scene_seed` come from the same source. If that source is the
        simulator, they also come from the same scan.
        """
        scene_rng = rng if scene_seed is None else np.random.default_rng(scene_seed)
        source = scene_rng.choice(len(self.shares), p=self.shares)
        view, reach = WIDE if scene_rng.random() < WIDE_SHARE else NARROW
        is_real = isinstance(self.sectors[source], RealSectors)
        scan, height, is_indoors = self.sectors[source].draw(view, rng if is_real else scene_rng)
        is_near = np.hypot(scan.points[:, 0], scan.points[:, 1]) < reach
        if is_near.sum() >= MIN_POINTS:
            scan = scan.select(is_near)
        scan.labels = self.tables[source][scan.labels]
        self.paster.paste(scan, height, is_real, rng)
        if self.knows_noise and rng.random() < NOISY_SHARE:
            self.paster.paste_thin_things(scan, height, rng)
            scan = with_noise(scan, self.standard_tables[source], height, is_indoors, rng)
        if rng.random() < (0.3 if is_real else 0.6):
            miscalibrate(scan, rng)
        vary_intensity(scan, rng)
        # A simulated object has uniform reflectivity, which would make it too easy to segment.
        if not is_real and rng.random() < 0.6:
            scan.points[:, 3] = np.nan
        remount(scan.points, height, self.model_height, rng)
        return scan

    def class_counts(self, samples: int) -> NDArray[np.int64]:
        """Counts each class's points in random samples. Targets of several classes do not count."""
        rng, classes = np.random.default_rng(0), len(self.targets.classes)
        labels = np.concatenate([self.sample(rng).labels for _ in range(samples)])
        if (labels == IGNORED).all():
            raise ValueError("no label id belongs to a class; list your classes with --classes")
        return np.bincount(labels[labels != IGNORED], minlength=classes)[:classes] + 1
