"""Adds noise returns to a real or simulated scan.

Each kind of noise moves some of the scan's own returns along their rays. The noise therefore has
the point density of that lidar, and occludes what is behind it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.simulator.dice import Floats, bumps

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
NEAREST_M = 0.4
# Farther out, a flake or a split beam is too faint to be seen.
FARTHEST_M = 20.0
# A return that is closer than this to a real surface cannot be told apart from the surface.
MIN_GAP_M = 0.25
# Two consecutive returns within this angle are neighbours on one ring.
NEIGHBOUR_RAD = np.radians(0.5)
# A pulse is about 10 ns long, so surfaces that are farther apart than this give two clean echoes.
MAX_VEIL_M = 2.5
MIRROR_CELL_RAD = np.radians([0.6, 1.0])


@dataclass
class Phantoms:
    """The rows of the rays that return noise, and the new range of each."""

    rows: Rows
    ranges: Floats


def falling(ranges: Floats, rng: Generator) -> Phantoms:
    """Simulates snow, rain or fog. Only a flake near the lidar is bright enough to be seen."""
    share = np.exp(rng.uniform(np.log(0.001), np.log(0.2)))
    mean_range, shape = rng.uniform(1.5, 9), rng.uniform(1.5, 6)
    first_rows = np.flatnonzero(rng.random(len(ranges)) < share)
    flake_ranges = NEAREST_M + rng.gamma(shape, mean_range / shape, len(first_rows))
    # A large flake is wide enough to stop the next rays of its ring too.
    widths = rng.geometric(rng.uniform(0.5, 1), len(first_rows))
    flake = np.repeat(np.arange(len(first_rows)), widths)
    within_flake = np.arange(len(flake)) - (widths.cumsum() - widths)[flake]
    rows = np.minimum(first_rows[flake] + within_flake, len(ranges) - 1)
    return _in_front(rows, flake_ranges[flake] + rng.normal(0, 0.015, len(rows)), ranges)


def plume(rays: Floats, ranges: Floats, sensor_height: float, rng: Generator) -> Phantoms:
    """Simulates dust, spray or exhaust as puffs that widen and thin out. `rays` is [count, 3]."""
    towards = rays[rng.integers(len(rays))]
    bearing, distance = np.arctan2(towards[1], towards[0]), rng.uniform(1.5, 16)
    centre = np.array([np.cos(bearing), np.sin(bearing), 0]) * distance
    centre[2] = rng.uniform(0.3, 1.3) - sensor_height
    width, opacity = rng.uniform(0.15, 0.8), np.exp(rng.uniform(np.log(0.03), np.log(0.6)))
    drift = rng.normal([0, 0, 0.3], [1, 1, 0.2])
    stops = np.full(len(ranges), np.inf)
    for _ in range(rng.integers(1, 6)):
        along = rays @ centre
        squared_miss = centre @ centre - along**2
        is_stopped = rng.random(len(ranges)) < opacity * np.exp(-squared_miss / (2 * width**2))
        rows = np.flatnonzero(is_stopped & (along > 0))
        stops[rows] = np.minimum(stops[rows], rng.normal(along[rows], width))
        centre, width, opacity = centre + drift * width, 1.2 * width, 0.7 * opacity
    rows = np.flatnonzero(np.isfinite(stops))
    return _in_front(rows, stops[rows], ranges)


def veil(rays: Floats, ranges: Floats, has_edges: Mask, rng: Generator) -> Phantoms:
    """Simulates beams that an edge splits, which return from between the edge and background."""
    step = rng.choice([-1, 1])
    is_neighbour = (rays * np.roll(rays, step, axis=0)).sum(1) > np.cos(NEIGHBOUR_RAD)
    gaps = np.roll(ranges, step) - ranges
    is_edge = has_edges & is_neighbour & (gaps > 3 * MIN_GAP_M) & (gaps < MAX_VEIL_M)
    is_edge &= ranges < FARTHEST_M
    rows = np.flatnonzero(is_edge & (rng.random(len(ranges)) < rng.uniform(0.2, 0.9)))
    behind = rng.uniform(MIN_GAP_M, gaps[rows] - MIN_GAP_M)
    return Phantoms(rows, (ranges[rows] + behind).astype(np.float32))


def mirror_images(xyz: Floats, is_floor: Mask, sensor_height: float, rng: Generator) -> Phantoms:
    """Simulates a wet or polished floor, whose reflections of objects appear below the floor."""
    images = xyz[~is_floor & (xyz[:, 2] > MIN_GAP_M - sensor_height)]
    images[:, 2] = -2 * sensor_height - images[:, 2]
    wetness = bumps(xyz[:, 0] + rng.uniform(0, 99), xyz[:, 1], rng.uniform(3, 15))
    is_wet = is_floor & (wetness > rng.uniform(-1, 0.5))
    rows = np.flatnonzero(is_wet & (rng.random(len(xyz)) < rng.uniform(0.2, 1) ** 2))

    # Keep the nearest image in each direction, as a depth buffer does.
    cells, cell_of = np.unique(
        _direction_cells(np.vstack([images, xyz[rows]])), return_inverse=True
    )
    depths = np.full(len(cells), np.inf, np.float32)
    np.minimum.at(depths, cell_of[: len(images)], np.linalg.norm(images, axis=1))
    image_ranges = depths[cell_of[len(images) :]] + rng.normal(0, 0.02, len(rows))
    has_image = np.isfinite(image_ranges)
    rows, image_ranges = rows[has_image], image_ranges[has_image]
    floor_ranges = np.linalg.norm(xyz[rows], axis=1)
    below_floor = -xyz[rows, 2] * (image_ranges / floor_ranges - 1)
    is_seen = below_floor > MIN_GAP_M
    return Phantoms(rows[is_seen], image_ranges[is_seen].astype(np.float32))


def _direction_cells(xyz: Floats) -> NDArray[np.int64]:
    azimuths = np.arctan2(xyz[:, 1], xyz[:, 0])
    elevations = np.arctan2(xyz[:, 2], np.hypot(xyz[:, 0], xyz[:, 1]))
    columns, lines = np.floor(np.stack([azimuths, elevations], 1) / MIRROR_CELL_RAD).T
    return np.asarray(1000 * columns + lines, np.int64)


def _in_front(rows: Rows, stops: NDArray[np.floating], ranges: Floats) -> Phantoms:
    is_seen = (stops > NEAREST_M) & (stops < np.minimum(ranges[rows] - MIN_GAP_M, FARTHEST_M))
    return Phantoms(rows[is_seen], stops[is_seen].astype(np.float32))
