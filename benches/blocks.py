"""Puts low blocks on level ground in real and simulated scans, and counts how many are found."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from scans import GROUND_IDS, MODELS, Mask, Points, in_cloud, parse_arguments, read_ids, read_points
from sparseg.training.dataset import rotation
from sparseg.training.rings import find_rings
from sparseg.training.simulator.places import simulate
from sparseg.training.simulator.sensors import Sensor, spinning

# The values of these three lines are in metres. BANDS groups the blocks by their highest hit.
BOX, LYING_PERSON = (0.4, 0.4, 0.15), (1.7, 0.45, 0.25)
MARGIN, MAX_UNEVENNESS = 0.3, 0.06
BANDS = {"13 cm or more": 0.13, "5 to 13 cm": 0.05, "Under 5 cm": -np.inf}

DIRECTIONS, TRIES = 12, 10
ROUNDS_A_SCAN, SIMULATED_SCANS = 4, 16


@dataclass
class Site:
    """A scan that is dense enough to show level ground. `lidars` selects each lidar's rays."""

    points: Points
    is_ground: Mask
    lidars: dict[str, Mask]
    reach: tuple[float, float]


@dataclass
class Block:
    rows: NDArray[np.intp]
    floor: float


def sites(scans: list[Path], rng: Generator) -> Iterator[Site]:
    for scan in scans * ROUNDS_A_SCAN:
        points = read_points(scan)
        rings = find_rings(points)
        lidars = {"64 beams": rings >= 0, "Every fourth ring": rings % 4 == rng.integers(4)}
        yield Site(points, np.isin(read_ids(scan), GROUND_IDS), lidars, (5, 9))
    # Every tenth of these beams is one of a VLP-16's.
    dense = Sensor(spinning(np.linspace(-15, 15, 151), 1800, rng), height=0.6)
    for seed in range(SIMULATED_SCANS):
        place = simulate(seed, sensor=dense)
        lidars = {"Simulated: 16 beams, 0.6 m up": place.rings % 10 == 0}
        yield Site(place.points, np.isin(place.ids, GROUND_IDS), lidars, (2.5, 9))


def cast(site: Site, azimuth: float, rng: Generator) -> Block | None:
    """Shortens the rays that hit a random block. Returns None if its spot is not level ground."""
    size = np.array(BOX if rng.random() < 0.6 else LYING_PERSON)
    turn = rotation(2, rng.uniform(0, np.pi))
    middle = rng.uniform(*site.reach) * np.array([np.cos(azimuth), np.sin(azimuth), 0]) @ turn
    rays = site.points[:, :3] @ turn
    around = (abs(rays - middle)[:, :2] < size[:2] / 2 + MARGIN).all(1)
    heights = rays[around, 2]
    if len(heights) < 20 or not site.is_ground[around].all() or np.ptp(heights) > MAX_UNEVENNESS:
        return None
    middle[2] = np.median(heights)
    with np.errstate(divide="ignore"):  # A ray parallel to a face meets it at infinity.
        ends = (middle + size * [[-0.5, -0.5, -1], [0.5, 0.5, 1]])[:, None] / rays
    enter, leave = ends.min(0).max(1), ends.max(0).min(1)
    rows = np.flatnonzero((enter > 0) & (enter < np.minimum(leave, 1)))
    site.points[rows, :3] *= enter[rows, None]
    site.is_ground[rows] = False
    return Block(rows, middle[2])


def scatter(site: Site, rng: Generator) -> Iterator[Block]:
    for direction in range(DIRECTIONS):
        azimuths = (direction + rng.uniform(0, 0.3, TRIES)) * 2 * np.pi / DIRECTIONS
        if block := next(filter(None, (cast(site, azimuth, rng) for azimuth in azimuths)), None):
            yield block


def main() -> None:
    program, scans = parse_arguments(__doc__)
    rng = np.random.default_rng(0)
    found: dict[str, dict[str, list[Mask]]] = defaultdict(lambda: {band: [] for band in BANDS})
    for site in sites(scans, rng):
        blocks = list(scatter(site, rng))
        for lidar, has_ray in site.lidars.items():
            seen, marked = site.points[has_ray], np.zeros((len(MODELS), len(has_ray)), bool)
            marked[:, has_ray] = [in_cloud(program, model, "obstacles", seen) for model in MODELS]
            for block in blocks:
                if len(hits := block.rows[has_ray[block.rows]]):
                    highest = site.points[hits, 2].max() - block.floor
                    band = next(name for name, lowest in BANDS.items() if highest >= lowest)
                    found[lidar][band].append(np.asarray(marked[:, hits].any(1)))

    print(f"| Lidar | Its highest hit | Blocks | {' | '.join(MODELS)} |\n{'|---' * 5}|")
    for lidar, bands in found.items():
        for band, results in bands.items():
            if results:
                counts = " | ".join(map(str, np.sum(results, 0)))
                print(f"| {lidar} | {band} | {len(results)} | {counts} |")


if __name__ == "__main__":
    main()
