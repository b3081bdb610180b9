"""Ray-casts a synthetic street as a 64-beam lidar sees it, into KITTI's .bin and .label formats."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
# Each ray's distance to a shape (infinite if it misses), the shape's class id and its intensity.
Hits = tuple[Floats, int, float]

CAR, ROAD, SIDEWALK, BUILDING, VEGETATION, TRUNK, TERRAIN, POLE = 10, 40, 48, 50, 70, 71, 72, 80
GROUND = -1.73
KERB, PAVEMENT_END, HOUSE_FRONT = 5.6, 8.0, 12.5
LONGEST_RANGE = 70.0


def beams(columns: int) -> Floats:
    """Ring after ring from the top, like an HDL-64E's."""
    degrees = np.concatenate([np.linspace(2, -8.3, 32), np.linspace(-8.8, -24.3, 32)])
    azimuths = (np.arange(columns) + 0.5) * 2 * np.pi / columns
    up, around = (
        grid.ravel() for grid in np.meshgrid(np.radians(degrees), azimuths, indexing="ij")
    )
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])


class Scene:
    def __init__(self, rays: Floats, rng: Generator) -> None:
        self.rays, self.rng = rays, rng

    def box_span(self, centre: ArrayLike, half: ArrayLike) -> tuple[Floats, Floats]:
        """Where each ray enters and leaves."""
        corners = np.stack([np.subtract(centre, half), np.add(centre, half)])
        ends = corners[:, :, None] / self.rays
        return ends.min(0).max(0), ends.max(0).min(0)

    def ellipsoid_span(self, centre: ArrayLike, radii: ArrayLike) -> tuple[Floats, Floats]:
        rays, middle = self.rays / np.reshape(radii, (3, 1)), np.divide(centre, radii)
        a, b = (rays * rays).sum(0), middle @ rays
        square = b * b - a * (middle @ middle - 1)
        half = np.sign(square) * np.sqrt(np.abs(square))
        return (b - half) / a, (b + half) / a

    def solid(self, *spans: tuple[Floats, Floats], depth: float = 0.0) -> Floats:
        """What all the spans share. Rays get `depth` metres into it on average, as into leaves."""
        enter, leave = np.max([s[0] for s in spans], 0), np.min([s[1] for s in spans], 0)
        distance = enter + self.rng.exponential(depth, len(enter))
        return np.where((enter > 0) & (distance < leave), distance, np.inf)

    def box(self, centre: ArrayLike, half: ArrayLike, depth: float = 0.0) -> Floats:
        return self.solid(self.box_span(centre, half), depth=depth)

    def post(self, x: float, y: float, radius: float, height: float) -> Floats:
        shaft = self.ellipsoid_span([x, y, GROUND], [radius, radius, 50])
        return self.solid(shaft, self.box_span([x, y, GROUND], [1, 1, height]))

    def car(self, x: float, y: float) -> Iterator[Hits]:
        """Boxes with their corners rounded off. Most rays go through the windows."""
        body, cabin = [x, y, GROUND + 0.58], [x - 0.2, y, GROUND + 0.85]
        rounded = self.ellipsoid_span(body, [2.35, 1.35, 0.85])
        yield self.solid(self.box_span(body, [2.15, 0.88, 0.38]), rounded), CAR, 0.15
        dome = self.ellipsoid_span(cabin, [1.65, 0.88, 0.8])
        glass = self.solid(self.box_span([x, y, GROUND + 1.2], [2, 0.8, 0.27]), dome)
        is_roof = glass * self.rays[2] > GROUND + 1.38
        yield np.where(is_roof | (self.rng.random(len(glass)) < 0.35), glass, np.inf), CAR, 0.05
        for axle in (-1.3, 1.35):
            wheels = self.ellipsoid_span([x + axle, y, GROUND + 0.32], [0.33, 9, 0.33])
            yield self.solid(wheels, self.box_span(body, [3, 0.88, 1])), CAR, 0.05

    def tree(self, x: float, y: float) -> Iterator[Hits]:
        yield self.post(x, y, 0.2, 2.2), TRUNK, 0.3
        for _ in range(5):
            centre = self.rng.normal([x, y, GROUND + 2.6], [0.7, 0.5, 0.4])
            yield self.solid(self.ellipsoid_span(centre, [1.2] * 3), depth=0.6), VEGETATION, 0.35

    def roadside(self, side: int) -> Iterator[Hits]:
        rng = self.rng
        yield self.box([0, side * (KERB + 50), GROUND], [99, 50, 0.13]), SIDEWALK, 0.32
        yield self.box([0, side * (PAVEMENT_END + 50), GROUND], [99, 50, 0.22], 0.15), TERRAIN, 0.4
        for plot in range(-45, 46, 18):
            x = plot + rng.uniform(-1.5, 1.5)
            front = HOUSE_FRONT + rng.uniform(0, 1.5)
            yield self.box([x, side * (front + 5), 0], [6.5, 5, 8]), BUILDING, 0.28
            yield from self.tree(x + 8, side * 10.0)
            bush = self.ellipsoid_span([x - 3, side * 10.0, GROUND + 0.5], [1.8, 0.9, 1.0])
            yield self.solid(bush, depth=0.25), VEGETATION, 0.35
            yield self.post(x + 3, side * 7.6, 0.07, 5), POLE, 0.3
            for gap in (-1, 4.5):
                yield from self.car(x + gap + rng.uniform(-0.5, 0.5), side * (KERB - 1.1))

    def shapes(self) -> Iterator[Hits]:
        yield self.box([0, 0, GROUND - 1], [99, 99, 1]), ROAD, 0.22
        yield from self.roadside(1)
        yield from self.roadside(-1)


def cast(seed: int = 0, columns: int = 1900) -> tuple[NDArray[np.float32], NDArray[np.uint32]]:
    """The points' x, y, z and intensity, and their SemanticKITTI ids."""
    rng, rays = np.random.default_rng(seed), beams(columns)
    nearest = np.full(rays.shape[1], LONGEST_RANGE)
    ids, intensity = np.zeros(len(nearest), np.uint32), np.zeros(len(nearest))
    for distance, class_id, brightness in Scene(rays, rng).shapes():
        closer = distance < nearest
        nearest[closer], ids[closer], intensity[closer] = distance[closer], class_id, brightness
    xyz = rays * rng.normal(nearest, 0.012)
    points = np.vstack([xyz, rng.normal(intensity, 0.06).clip(0, 0.99)]).T
    return points[ids > 0].astype(np.float32), ids[ids > 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="the .bin file to write")
    parser.add_argument("--labels", type=Path, help="a .label file to write the truth to")
    arguments = parser.parse_args()
    points, ids = cast()
    points.tofile(arguments.scan)
    if arguments.labels:
        ids.tofile(arguments.labels)


if __name__ == "__main__":
    main()
