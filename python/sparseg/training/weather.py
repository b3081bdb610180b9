"""Puts noise into a training sample: snow, rain, plumes, veils and mirror images."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.classes import IGNORED
from sparseg.training.dataset import Scan, rotation
from sparseg.training.rings import azimuths
from sparseg.training.simulator import ids, phantoms
from sparseg.training.simulator.dice import Floats

# The probability of each kind of noise, in a sample that gets noise.
FALLING_SHARE, PLUME_SHARE, VEIL_SHARE, MIRROR_SHARE = 0.7, 0.25, 0.25, 0.25
SKY_RANGE_M = 1000.0


def with_noise(
    scan: Scan,
    target_of_id: NDArray[np.int64],
    sensor_height: float,
    is_indoors: bool,
    rng: Generator,
) -> Scan:
    """Returns the scan with noise. `scan` has targets as labels, and may be changed in place."""
    noise = int(target_of_id[ids.NOISE])
    if rng.random() < (2 * MIRROR_SHARE if is_indoors else MIRROR_SHARE):
        is_floor = np.isin(scan.labels, target_of_id[[ids.ROAD, ids.PARKING, ids.SIDEWALK]])
        is_floor &= scan.labels != IGNORED
        images = phantoms.mirror_images(scan.points[:, :3], is_floor, sensor_height, rng)
        _turn_into_noise(scan, images, noise, rng.uniform(0.02, 0.3), rng)
    if rng.random() < (2 * VEIL_SHARE if is_indoors else VEIL_SHARE):
        # In foliage and on far ground, a jump in range is not an edge.
        is_soft = np.isin(scan.labels, target_of_id[[ids.UNKNOWN, ids.VEGETATION, *ids.GROUND]])
        rays, ranges = _rays(scan)
        _turn_into_noise(
            scan, phantoms.veil(rays, ranges, ~is_soft, rng), noise, rng.uniform(0.02, 0.2), rng
        )
    if is_indoors:
        return scan

    sky = _sky(scan, rng)
    scan = Scan.join([scan, sky])
    # Water and dust reflect little light, though not every driver's intensity shows this.
    brightness = np.exp(rng.uniform(np.log(0.002), np.log(0.1)))
    if rng.random() < PLUME_SHARE:
        rays, ranges = _rays(scan)
        _turn_into_noise(
            scan, phantoms.plume(rays, ranges, sensor_height, rng), noise, brightness, rng
        )
    if rng.random() < FALLING_SHARE:
        _turn_into_noise(scan, phantoms.falling(_rays(scan)[1], rng), noise, brightness, rng)
    return scan.select(_rays(scan)[1] < SKY_RANGE_M / 2)


def _rays(scan: Scan) -> tuple[Floats, Floats]:
    ranges = np.linalg.norm(scan.points[:, :3], axis=1)
    return scan.points[:, :3] / ranges[:, None], ranges


def _turn_into_noise(
    scan: Scan, found: phantoms.Phantoms, target: int, brightness: float, rng: Generator
) -> None:
    """Moves the phantoms' points along their rays, and labels them as noise."""
    points = scan.points[found.rows]
    points[:, :3] *= (found.ranges / np.linalg.norm(points[:, :3], axis=1))[:, None]
    has_intensity = ~np.isnan(points[:, 3])
    points[has_intensity, 3] = rng.exponential(brightness, has_intensity.sum()).clip(0, 1)
    scan.points[found.rows] = points
    scan.labels[found.rows], scan.instances[found.rows] = target, 0


def _sky(scan: Scan, rng: Generator) -> Scan:
    """Returns far placeholder points for rays with no return, which can also hit snowflakes.

    The scan's own rays are turned a little, and are kept where their ring has no return.
    """
    turned = replace(scan, points=scan.points.copy())
    turned.points[:, :3] = _rays(scan)[0] @ rotation(2, rng.uniform(-0.4, 0.4)) * SKY_RANGE_M
    degrees, turned_degrees = (np.degrees(azimuths(s.points)).astype(int) for s in (scan, turned))
    has_return = np.zeros((scan.rings.max() + 1, 361), bool)
    has_return[scan.rings, degrees] = True
    is_in_view = np.isin(turned_degrees, degrees)
    return turned.select(is_in_view & ~has_return[turned.rings, turned_degrees])
